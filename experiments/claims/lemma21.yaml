# simstudy check lemma21
position: 270
statement: "For R ≥ λ, the minimax risk over Θ↓(s, R) is at least Φ(−1)/2·sλ."
_target_: simstudy.paper.claims.lemmas.lemma21
s: 10
p: 20
estimators: [oracle, isotonic_eb, james_stein, crossfit_eb]
