# simstudy check section2_5
position: 40
statement: "Under Takada's prior on κ, the posterior mode is (1 − t(p − 2)/‖y‖²)₊·y."
_target_: simstudy.paper.claims.section2.section2_5
p: 8
t_values: [0.5, 1, 2]
scales: [0.5, 1.5, 2, 4]
