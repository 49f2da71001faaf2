# simstudy check corollary12
position: 180
statement: "In a linear regression with canonical means in Θ↓(s, R), the posterior contracts in the norm ‖X(β − β₀)‖ at the rate ε² = sσ²/n."
_target_: simstudy.claims.posteriors.prediction_norm_rate
rows: [20, 442]
s: 3
rank: 10
printed: {per_observation: false}
repaired:
  statement: "The posterior contracts in the norm ‖X(β − β₀)‖²/n at the rate (s + √r)σ²/n, where r is the rank."
  per_observation: true
