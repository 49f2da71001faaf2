# simstudy check theorem7_unconditional
position: 140
statement: "Under Assumption 2 with κ²ν/(R + ν) ≳ log p, Theorem 7's bound holds without conditioning on B1."
printed:
  _target_: simstudy.claims.binning.margin_hypotheses
  smallest_kappa: 1.0e-9
  with_scaling: true
repaired:
  statement: "For R ≥ λ, with no margin assumption, the corrected estimator's worst risk with its own pilot bins stays within a constant of its worst risk given B1."
  _target_: simstudy.claims.bounds.rate_bound
  rate: theorem7
  estimator: {estimator: cloned_eb}
  against: {estimator: cloned_eb, estimator.bins: true_scale}
  rays: [p, s, n, R_up, R_with_p]
