# simstudy check theorem29_contraction
position: 380
estimator: isotonic_eb
class: sobolev
metric: posterior_distance
quantile: 0.9
printed:
  statement: "Over the Sobolev ellipsoid the isotonic posterior contracts at the rate ε² = R^(2/(2β+1))·λ^(2β/(2β+1)), at least where sₙ ≥ 1."
  where: [sn >= 1]
  rate: radius**(2/(2*beta + 1))*lam**(2*beta/(2*beta + 1))
repaired:
  statement: "The posterior contracts at the rate ε² = λ(sₙ + √p)."
  rate: lam*(sn + sqrt(p))
