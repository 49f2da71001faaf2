# simstudy check corollary9
position: 150
statement: "If R ≤ λ, the cloned estimator's risk given B1 is at most C·sλ·log(ep/s)."
estimator: cloned_eb
estimator.split: printed
estimator.bins: true_scale
class: ordered_sparse
where: [R <= lam]
rate: s*lam*log(e*p/s)
