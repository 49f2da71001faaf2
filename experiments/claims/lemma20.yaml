# simstudy check lemma20
position: 260
estimator: cloned_eb
estimator.bins: true_scale
class: ordered_sparse
metric: profile_loss
rate: 2*lam*s*log(e*p/s)*log(1 + R/(2*lam))
printed:
  statement: "Given B1, E Σ(V̂ᵢ − Vᵢ)²/(Vᵢ + ν) ≤ C·νs·log(ep/s)·log(1 + R/ν), where ν = 2λ."
  estimator.split: printed
repaired:
  statement: "The same bound holds with the corrected split, for R ≥ ν."
  estimator.split: corrected
  where: [R >= 2*lam]
