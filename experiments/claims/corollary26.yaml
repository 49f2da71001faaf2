# simstudy check corollary26
position: 330
class: sobolev
where: [1 <= sn <= p/e]
rate: radius**(2/(2*beta + 1))*lam**(2*beta/(2*beta + 1))*log(p/sn)
printed:
  statement: "Over the Sobolev ellipsoid, the cross-fit estimator with s = sₙ has risk at most C·R^(2/(2β+1))·λ^(2β/(2β+1))·log(p/sₙ), at least where 1 ≤ sₙ ≤ p/e."
  estimator: crossfit_eb
  estimator.fill: interpolate
open:
  statement: "Does the practical estimator, which needs neither β nor R, meet that rate?"
  estimator: isotonic_eb
