# simstudy check appendix_e
position: 410
statement: "If the true profile may rise by δ = rise·λ at each step, and is at most δ after coordinate s, the practical estimator's risk is at most C·(sλ·log p + pδ)."
estimator: isotonic_eb
class:
  signal: simstudy.paper.claims.instruments.nearly_ordered
  grow: [s]
  vary: [rise]
  search: {teeth: [1, 4]}
where: [s <= p]
rate: s*lam*log(p) + p*rise*lam
