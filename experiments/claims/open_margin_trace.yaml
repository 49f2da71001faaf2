# simstudy check open_margin_trace
position: 450
open:
  statement: "Is the practical estimator's posterior trace at most C·sλ, with no √p (eq. 46), as it stands and with a margin?"
  estimator: isotonic_eb
  estimator.margin: [0, 0.25]
  class: ordered_sparse
  metric: posterior_trace
  rate: s*lam
