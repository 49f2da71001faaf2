# simstudy check theorem23_fill_right
position: 300
statement: "Theorem 23's bound holds, at least for R ≥ λ, when each held-out value is taken from the index after."
estimator: crossfit_eb
estimator.fill: right
class: ordered_sparse
where: [s <= p/2, R >= lam]
rate: s*lam*log(e*p/s)*log(1 + R/lam) + lam + s*R/(p - s)
