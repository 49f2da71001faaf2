# simstudy check remark11
position: 170
estimator: isotonic_eb
class: ordered_sparse
metric: [risk, posterior_trace]
printed:
  statement: "The posterior trace is of the order of the risk bound, so risk + trace is at most C times Theorem 7's rate, at least for R ≥ λ."
  where: [R >= lam]
  rate: s*lam*log(e*p/s)*log(1 + R/lam)
repaired:
  statement: "Risk + trace is at most C·λ(s + √p)."
  rate: lam*(s + sqrt(p))
