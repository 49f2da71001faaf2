# simstudy check theorem29_contraction
position: 380
statement: "Over the Sobolev ellipsoid the isotonic posterior contracts at the rate ε² = R^(2/(2β+1))·λ^(2β/(2β+1))."
_target_: simstudy.claims.bounds.rate_bound
family: sobolev
quantity: posterior_radius
estimator: {estimator: isotonic_eb}
rays: [sobolev_n, sobolev_p, sobolev_n_with_p]
printed: {rate: sobolev}
repaired:
  statement: "The posterior contracts at the rate ε² = λ(sₙ + √p)."
  rate: sobolev_root_p
