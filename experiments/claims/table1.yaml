# simstudy check table1
position: 90
statement: "GRN, GRI1 and GRI are the first step, second step and limit of Hoerl and Kennard's iteration. GRP and GRC minimise Mallows' Cp over {0, 1} and [0, 1]."
_target_: simstudy.paper.claims.section3.table1_weights
t_values: [0.3, 0.9, 1.2, 1.5, 1.9, 2.1, 3, 6, 20]
