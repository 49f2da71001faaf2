# simstudy check open_practical_rate
position: 420
statement: "Left open by the paper: for R ≥ λ, the practical estimator also meets Theorem 7's rate."
repaired:
  _target_: simstudy.claims.bounds.rate_bound
  rate: theorem7
  estimator: {estimator: isotonic_eb}
  rays: [p, p_at_floor, s, n, R_up, R_with_p]
