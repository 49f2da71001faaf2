# simstudy check theorem7
position: 130
estimator: cloned_eb
estimator.split: printed
estimator.bins: true_scale
class: ordered_sparse
rate: s*lam*log(e*p/s)*log(1 + R/lam)
printed:
  statement: "Given B1, the cloned estimator's risk over Θ↓(s, R) is at most C·sλ·log(ep/s)·log(1 + R/λ)."
repaired:
  statement: "The same bound holds for R ≥ λ."
  where: [R >= lam]
