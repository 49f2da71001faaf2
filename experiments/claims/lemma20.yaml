# simstudy check lemma20
position: 260
statement: "Given B1, E Σ(V̂ᵢ − Vᵢ)²/(Vᵢ + ν) ≤ C·νs·log(ep/s)·log(1 + R/ν)."
_target_: simstudy.claims.bounds.rate_bound
quantity: profile_loss
rate: lemma20
printed:
  estimator: {estimator: cloned_eb, estimator.split: printed, estimator.bins: true_scale}
  rays: [p, s, n, R_up, R_down, R_down_with_p]
repaired:
  statement: "The same bound holds with the corrected split, for R ≥ ν."
  estimator: {estimator: cloned_eb, estimator.split: corrected, estimator.bins: true_scale}
  rays: [p, s, n, R_up, R_with_p]
