# simstudy check proposition15
position: 210
statement: "Under Assumption 2, P(not B1) ≤ c₁p²·exp(−c₂κ²ν/(R + ν)), which is at most c·p⁻³ if κ²ν/(R + ν) ≥ C·log p."
_target_: simstudy.paper.claims.binning.margin_hypotheses
smallest_kappa: 1.0e-9
with_scaling: true
