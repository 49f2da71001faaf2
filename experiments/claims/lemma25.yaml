# simstudy check lemma25
position: 320
statement: "The weight g(x, v) = x/(x + v) has |g(x, σ̂²) − g(x, σ²)| ≤ |σ̂² − σ²|/(4σ₀²), whenever σ² ≥ σ₀²."
_target_: simstudy.paper.claims.lemmas.lemma25
variances: [1, 1.5, 4]
estimates: [0.05, 0.25, 0.9, 1.2, 2, 10]
printed: {clipped: false}
repaired:
  statement: "The same bound holds once σ̂² is clipped below at σ₀²."
  clipped: true
