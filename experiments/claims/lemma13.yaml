# simstudy check lemma13
position: 190
statement: "g(x) = x/(x + λ) is Lipschitz on x ≥ 0 with constant 1/λ."
_target_: simstudy.paper.claims.lemmas.lemma13
trials: 300
