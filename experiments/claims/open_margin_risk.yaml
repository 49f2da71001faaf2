# simstudy check open_margin_risk
position: 440
open:
  statement: "Is the practical estimator's risk at most C·sλ, with no log p (eq. 45), as it stands and with a margin?"
  estimator: isotonic_eb
  estimator.margin: [0, 0.25]
  class: ordered_sparse
  metric: risk
  rate: s*lam
