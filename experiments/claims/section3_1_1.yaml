# simstudy check section3_1_1
position: 80
statement: "The marginal likelihood of kᵢ peaks at dᵢ²σ²/(zᵢ² − σ²) if zᵢ² > σ², and at infinity otherwise, which is the nonnegative garotte."
_target_: simstudy.paper.claims.section3.section3_1_1
trials: 50
