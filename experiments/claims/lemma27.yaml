# simstudy check lemma27
position: 340
statement: "For any Gaussian posterior, the expected mass beyond Mε is at most (risk + trace)/(M²ε²)."
_target_: simstudy.paper.claims.posteriors.second_moment_contraction
multiples: [1.1, 2, 4]
cells:
  - {signal.s: 1, p: 1, estimator: mle}
  - {signal.s: 5, p: 100, estimator: james_stein}
  - {signal.s: 5, p: 100, estimator: oracle}
  - {signal.shape: zero, p: 20, estimator: isotonic_eb}
implication:
