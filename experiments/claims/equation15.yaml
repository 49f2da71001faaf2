# simstudy check equation15
position: 60
statement: "Independent priors on the canonical coefficients give the posterior mean dᵢ²/(dᵢ² + kᵢ)·α̂ᵢ, with kᵢ = σ²/vᵢ."
_target_: simstudy.paper.claims.section3.equation15
rows: 442
trials: 10
