# simstudy check theorem23
position: 290
estimator: crossfit_eb
class: ordered_sparse
rate: s*lam*log(e*p/s)*log(1 + R/lam) + lam + s*R/(p - s)
printed:
  statement: "With σ unknown and s ≤ p/2, the cross-fit estimator's risk over Θ↓(s, R) is at most C times Theorem 7's rate + λ + sR/(p − s). Held-out values are interpolated."
  estimator.fill: interpolate
  where: [s <= p/2]
repaired:
  statement: "The same bound holds for R ≥ λ, if each held-out value comes from the index before and coordinate 1 is not shrunk."
  estimator.fill: left
  where: [s <= p/2, R >= lam]
