# simstudy check remark22
position: 280
statement: "Theorem 7's bound, with both its logarithms, is tight when log(ep/s) is large: here, when p ≥ s² and R ≥ λ."
estimator: cloned_eb
estimator.split: printed
estimator.bins: true_scale
class: ordered_sparse
where: [R >= lam, p >= s**2]
bound: lower
rate: s*lam*log(e*p/s)*log(1 + R/lam)
