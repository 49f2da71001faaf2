# simstudy check theorem7
position: 130
estimator: cloned_eb
estimator.split: printed
estimator.bins: true_scale
class: ordered_sparse
rate: s*lam*log(e*p/s)*log(1 + R/lam)
printed:
  statement: "The paper's cloned estimator has a risk of at most C·sλ·log(ep/s)·log(1 + R/λ) on ordered sparse signals, given the event B1 that its pilot fit finds each variance to within the right power of 2."
repaired:
  statement: "The same bound holds once R ≥ λ, so that the signal may be as large as the noise."
  where: [R >= lam]
