# simstudy check section2_4
position: 30
_target_: simstudy.paper.claims.section2.section2_4
statement: "With E_W = wᵀw and E_D the residual sum of squares, the evidence peaks where 2αE_W = k − α·tr(A⁻¹)."
k: 10
energies: [30, 50, 200]
printed: {factor: 1}
repaired:
  statement: "Each energy carries a factor ½, so the evidence peaks where α‖w‖² = γ."
  factor: 0.5
