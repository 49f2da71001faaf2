# simstudy run experiment=regression
description: The paper's rule against ridge and the lasso, for a signal along the leading singular vectors, shuffled among them, and along the columns
report: {columns: [model.basis, order, model.rows]}
model: regression
model.design: spectral
model.rows: [40, 200]
p: 60
signal.s: 6
signal.R: 4
loss: prediction
replicates: 200
estimator:
  - isotonic_eb
  - ordered_bayes
  - sklearn.linear_model.RidgeCV: {fit_intercept: false, alphas: [[0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300]]}
  - sklearn.linear_model.LassoLarsCV: {fit_intercept: false}
labels:
  "sklearn.linear_model.RidgeCV(fit_intercept=false, alphas=[0.01,0.03,0.1,0.3,1,3,10,30,100,300])": Ridge, cross-validated
  "sklearn.linear_model.LassoLarsCV(fit_intercept=false)": Lasso, cross-validated
cells:
  - {model.basis: singular, order: [natural, shuffled]}
  - {model.basis: columns}
