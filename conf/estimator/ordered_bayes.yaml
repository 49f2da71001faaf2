_target_: simstudy.estimators.ordered_bayes
prior_on: standardised
