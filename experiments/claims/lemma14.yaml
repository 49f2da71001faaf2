# simstudy check lemma14
position: 200
statement: "If V̂ is independent of Y, then E‖θ̂ − θ^or‖² ≤ Σ E(V̂ᵢ − Vᵢ)²/(Vᵢ + λ)."
_target_: simstudy.paper.claims.lemmas.lemma14
cells:
  - {signal.shape: zero, signal.R: 0.01, p: 100}
  - {signal.shape: zero, p: 100}
  - {signal.R: 0.1, p: 100}
  - {signal.R: 4, p: 100}
  - {signal.shape: linear, signal.R: 100, p: 100}
  - {signal.R: 100, p: 100, estimator.split: printed}
