_target_: simstudy.estimators.spike_and_slab
rate: 0.5
summary: mean
unit: null
