# simstudy check remark2
position: 50
statement: "The slopes of the least concave majorant of the CUSUM of Xᵢ² − λ are the min-max formula, and their positive part maximises the ordered marginal likelihood."
_target_: simstudy.paper.claims.section2.remark2
p: 12
trials: 10
