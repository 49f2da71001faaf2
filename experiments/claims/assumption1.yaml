# simstudy check assumption1
position: 100
statement: "The event B1, that the pilot fit puts every coordinate in its true dyadic bin, has positive probability, so one may condition on it."
_target_: simstudy.paper.claims.binning.binning_probability
above: 0
splits: [printed, corrected]
cells:
  - {signal.shape: zero, p: 2000}
  - {signal.s: 5, signal.R: 10, p: 100}
