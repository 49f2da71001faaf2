_target_: simstudy.estimators.pcr
components: 10
