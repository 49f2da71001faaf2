# simstudy check corollary26
position: 330
statement: "Over the Sobolev ellipsoid, the cross-fit estimator with s = sₙ has risk at most C·R^(2/(2β+1))·λ^(2β/(2β+1))·log(p/sₙ)."
_target_: simstudy.claims.bounds.rate_bound
family: sobolev
rate: corollary26
rays: [sobolev_n, sobolev_smoother, sobolev_radius, sobolev_p, sobolev_n_with_p]
printed:
  estimator: {estimator: crossfit_eb, estimator.fill: interpolate}
repaired:
  statement: "Where 1 ≤ sₙ ≤ p/e, the risk over the ellipsoid is at most C·R^(2/(2β+1))·λ^(2β/(2β+1))·log(p/sₙ). The estimator is the practical one, which needs neither β nor R."
  estimator: {estimator: isotonic_eb}
  any_estimator: true
