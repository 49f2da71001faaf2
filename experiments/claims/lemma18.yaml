# simstudy check lemma18
position: 240
statement: "The weighted isotonic fit is W⁻¹ times the Euclidean projection of Wx on the cone W·C."
_target_: simstudy.paper.claims.lemmas.lemma18
p: 12
trials: 20
