# simstudy check corollary30_rate
position: 400
estimator: isotonic_eb
class: regression
loss: prediction
metric: simstudy.paper.claims.instruments.prediction_distance  # It is divided by n.
quantile: 0.9
where: [R >= lam]
printed:
  statement: "With canonical means in Θ↓(s, R) and R ≥ σ², the mass beyond ‖X(β − β₀)‖²/n = M²ε² vanishes for ε² = sσ²/n. This is the printed rate, with its factor n mended."
  rate: s*lam/n
repaired:
  statement: "The rate must be (s + √r)σ²/n, where the rank r is p."
  rate: (s + sqrt(p))*lam/n
