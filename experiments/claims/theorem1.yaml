# simstudy check theorem1
position: 10
statement: "The marginal likelihood of θᵢ ~ N(0, τ²σ²) peaks at τ̂² = (‖Y‖²/(pσ²) − 1)₊, which is 0 exactly when ‖Y‖² ≤ pσ²."
_target_: simstudy.paper.claims.section2.theorem1
dimensions: [1, 10, 100]
levels: [0, 2, 6]
