# simstudy check lemma20_split
position: 265
statement: "Lemma 20's bound holds with the printed split, at least for R ≥ ν."
estimator: cloned_eb
estimator.split: printed
estimator.bins: true_scale
class: ordered_sparse
metric: profile_loss
where: [R >= 2*lam]
rate: 2*lam*s*log(e*p/s)*log(1 + R/(2*lam))
