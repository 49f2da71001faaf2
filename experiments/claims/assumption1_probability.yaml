# simstudy check assumption1_probability
position: 110
statement: "In practice B1 holds with high probability (Remark 5), read here as more than 0.9."
_target_: simstudy.paper.claims.binning.binning_probability
above: 0.9
splits: [printed, corrected]
cells:
  - {signal.shape: zero, p: 2000}
  - {signal.s: 5, signal.R: 10, p: 100}
