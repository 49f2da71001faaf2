# simstudy check open_margin_trace
position: 450
statement: "The practical estimator's posterior trace is at most C·sλ, with no √p (eq. 46)."
_target_: simstudy.claims.bounds.rate_bound
quantity: trace
rate: sparse
rays: [p, s, R_with_p]
printed:
  estimator: {estimator: isotonic_eb}
repaired:
  statement: "Left open by the paper: margin = 0.25 removes the √p from the trace."
  estimator: {estimator: isotonic_eb, estimator.margin: 0.25}
