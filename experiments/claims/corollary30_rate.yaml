# simstudy check corollary30_rate
position: 400
statement: "With canonical means in Θ↓(s, R), the mass beyond ‖X(β − β₀)‖ = Mε vanishes for ε² = sσ²/n."
_target_: simstudy.claims.posteriors.prediction_norm_rate
rows: [20, 442]
s: 6
rank: 10
printed: {per_observation: false}
repaired:
  statement: "The canonical noise variance is σ², so the rate (s + √r)σ²/n holds for the norm ‖X(β − β₀)‖²/n."
  per_observation: true
