# simstudy check open_practical_rate
position: 420
open:
  statement: "Does the practical estimator meet Theorem 7's rate, for R ≥ λ?"
  estimator: isotonic_eb
  class: ordered_sparse
  where: [R >= lam]
  rate: s*lam*log(e*p/s)*log(1 + R/lam)
