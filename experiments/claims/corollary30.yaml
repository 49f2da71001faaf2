# simstudy check corollary30
position: 390
statement: "The posterior mass in prediction norm equals that in canonical coordinates (eq. 54), and obeys the second-moment bound (eq. 56)."
_target_: simstudy.paper.claims.posteriors.prediction_norm_identity
rows: [20, 442]
theta: [4, 4, 4]
multiples: [1.1, 2, 4]
implication:
