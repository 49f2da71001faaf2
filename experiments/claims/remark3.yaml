# simstudy check remark3
position: 70
statement: "If min dᵢ² > (c + 4)/2·Σ dⱼ⁻², the ridge estimator dominates least squares in every component."
_target_: simstudy.paper.claims.section3.remark3
d_squared: 100
p: 10
penalty: 1
coefficients: [0, 0.5, 1, 2, 5]
