# simstudy check section2_3
position: 20
statement: "The ANOVA estimate of σₐ² is unbiased and is negative with positive probability. Prior 8 is uniform on the intraclass correlation, and the posterior is improper under prior 12 alone."
_target_: simstudy.paper.claims.section2.section2_3
groups: 6
per_group: 5
ratios: [0.1, 0.3, 1]
