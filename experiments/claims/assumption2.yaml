# simstudy check assumption2
position: 120
statement: "Every Vᵢ + ν lies a factor κ > 0 inside its dyadic bin, throughout the class."
_target_: simstudy.paper.claims.binning.margin_hypotheses
smallest_kappa: 1.0e-9
with_scaling: false
