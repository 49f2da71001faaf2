# simstudy check lemma24
position: 310
statement: "The tail's mean square is unbiased for σ², with variance 2σ⁴/(p − s)."
_target_: simstudy.paper.claims.lemmas.lemma24
s: 5
dimensions: [6, 15, 1005, 1000000005]
