# simstudy check open_coverage
position: 430
statement: "Do the isotonic posterior's 95% credible sets have frequentist coverage of at least 95%?"
_target_: simstudy.paper.claims.posteriors.credible_sets
cells:
  - {signal.R: 0.25, p: 200}
  - {signal.R: 1, p: 200}
  - {signal.R: 4, p: 200}
  - {signal.R: 16, p: 200}
  - {signal.R: 1000, p: 200}
  - {signal: sobolev, noise.n: 1000, p: 200}
open:
