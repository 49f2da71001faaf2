# simstudy check open_bayes
position: 460
open:
  statement: "Are the risk and the posterior trace of ordered_bayes, our extension, at most C·sλ (eq. 45 and 46)?"
  estimator: ordered_bayes
  class: ordered_sparse
  metric: [risk, posterior_trace]
  rate: s*lam
