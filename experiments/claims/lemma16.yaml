# simstudy check lemma16
position: 220
statement: "With sub-exponential errors, the isotonic fit of a monotone sequence with s jumps has risk at most C·s·log(ep/s) times the error variance."
estimator: simstudy.paper.claims.instruments.projection
estimator.floor: 0
noise: laplace
class: monotone
rate: s*lam*log(e*p/s)
