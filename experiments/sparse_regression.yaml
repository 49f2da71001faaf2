# simstudy run experiment=sparse_regression
description: A paper's simulation section. The lasso, ridge and our rules, tuned, with test error, FDR and power
model: regression
model.rows: 100
model.rho: 0.5
model.snr: [0.5, 2]
p: [20, 60]
signal.s: ${eval:'round(sqrt(p))'}
order: shuffled
loss: test_error
metrics: [fdr, power]
replicates: 200
estimator:
  - sklearn.linear_model.Lasso: {fit_intercept: false, alpha: [0.02, 0.05, 0.1, 0.2, 0.4]}
  - ridge: {penalty: [3, 10, 30, 100, 300]}
  - isotonic_eb
  - ordered_bayes
tune: [alpha, penalty]
tune_by: cv
labels:
  sklearn.linear_model.Lasso(fit_intercept=false, alpha by cv): Lasso
  ridge(penalty by cv): Ridge
report: {metric: [risk, fdr, power], kind: box}
