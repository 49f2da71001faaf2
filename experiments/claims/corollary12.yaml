# simstudy check corollary12
position: 180
estimator: isotonic_eb
class: regression
loss: prediction
metric: simstudy.paper.claims.instruments.prediction_distance  # It is divided by n.
quantile: 0.9
where: [R >= lam]
printed:
  statement: "In a linear regression with canonical means in Θ↓(s, R), the posterior contracts in the norm ‖X(β − β₀)‖ at the rate ε² = sσ²/n, at least for R ≥ σ²."
  rate: s*lam/n**2
repaired:
  statement: "For R ≥ σ², the posterior contracts in the norm ‖X(β − β₀)‖²/n at the rate (s + √r)σ²/n, where the rank r is p."
  rate: (s + sqrt(p))*lam/n
