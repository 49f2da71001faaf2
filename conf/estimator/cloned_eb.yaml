_target_: simstudy.estimators.cloned_eb
split: corrected
bins: pilot
