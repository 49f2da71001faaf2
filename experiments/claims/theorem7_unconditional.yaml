# simstudy check theorem7_unconditional
position: 140
printed:
  statement: "Under Assumption 2 with κ²ν/(R + ν) ≳ log p, Theorem 7's bound holds without conditioning on B1."
  _target_: simstudy.paper.claims.binning.margin_hypotheses
  smallest_kappa: 1.0e-9
  with_scaling: true
repaired:
  statement: "For R ≥ λ, with the corrected split, Theorem 7's bound holds with no conditioning and no margin assumption."
  estimator: cloned_eb
  class: ordered_sparse
  where: [R >= lam]
  rate: s*lam*log(e*p/s)*log(1 + R/lam)
