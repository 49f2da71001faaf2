_target_: simstudy.estimators.isotonic_eb
margin: 0
