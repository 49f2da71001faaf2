# simstudy check lemma17
position: 230
statement: "The projection of m independent errors on the monotone cone has mean square at most c₀σ²·log(em)."
_target_: simstudy.paper.claims.lemmas.lemma17
lengths: [1, 10, 100, 1000]
laws: [gaussian, laplace]
