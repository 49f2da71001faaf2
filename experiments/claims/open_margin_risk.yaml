# simstudy check open_margin_risk
position: 440
statement: "The practical estimator's risk is at most C·sλ, with no log p (eq. 45)."
_target_: simstudy.claims.bounds.rate_bound
rate: sparse
rays: [p, s, R_with_p]
printed:
  estimator: {estimator: isotonic_eb}
repaired:
  statement: "Left open by the paper: margin = 0.25 removes the log p from the risk."
  estimator: {estimator: isotonic_eb, estimator.margin: 0.25}
