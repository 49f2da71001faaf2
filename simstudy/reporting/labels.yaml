# What tables and plots print. A user's `labels` overrides any entry.
estimators:  # In this order they take their colours and markers, so add new ones at the end.
  isotonic_eb: Isotonic EB
  james_stein: James-Stein
  horseshoe: Horseshoe
  soft_threshold: Soft threshold
  spike_and_slab: Spike and slab
  mle: MLE
  ordered_bayes: Ordered Bayes
  global_local: Global-local
  npmle: NPMLE
  hard_threshold: Hard threshold
  block_james_stein: Block James-Stein
  cp_truncation: $C_p$ truncation
  oracle: Linear oracle
  cloned_eb: Cloned EB
  crossfit_eb: Cross-fitted EB
  ridge: Ridge
  adaptive_shrinkage: Adaptive shrinkage
  global_eb: Global EB
  pinsker: Pinsker
  garotte: Garotte
  efron_morris: Efron-Morris
  sure_centre: SURE centre
  deaton: Deaton
  global_local_npmle: Global-local with NPMLE
  hierarchical: Hierarchical
  isotonic_eb_unknown_sigma: Isotonic EB, unknown $\sigma$
  ordered_bayes_unknown_sigma: Ordered Bayes, unknown $\sigma$
  global_local_unknown_sigma: Global-local, unknown $\sigma$
  mackay: MacKay
  pcr: Principal components
  g_prior: $g$-prior
  random_effects: Random effects
  grn: GRN
  gri1: GRI1
  gri: GRI
  grp: GRP
  grc: GRC

metrics:
  risk: Risk
  posterior_trace: Posterior trace
  coverage: Coverage
  signal_coverage: Coverage of nonzero $\theta_i$
  ball_coverage: Coverage of the credible ball
  interval_length: Interval length
  effective_df: Effective degrees of freedom
  collapse: Probability of collapse
  posterior_distance: Posterior distance
  profile_loss: Profile loss
  binning_event: Probability of event B1
  noise_var_ratio: $\hat\lambda/\lambda$
  between_variance: $\hat\sigma_a^2$
  between_variance_loss: Squared error of $\hat\sigma_a^2$
  between_variance_negative: Probability of $\hat\sigma_a^2 < 0$
  seconds: Seconds per replicate
  squared_bias: Squared bias
  variance: Variance
  fdr: FDR
  power: Power
  type1: Type I error

bounds:
  rate: Rate of Theorem 7
  rate_corollary26: Rate of Corollary 26
  rate_theorem23: Rate of Theorem 23
  lower_bound: Minimax lower bound (Lemma 21)
  minimax_bound: Minimax lower bound
  oracle_risk: Risk of the linear oracle

# A key of one letter, or a Greek letter's name, is set as maths without being listed.
keys:
  estimator: Method
  signal: Signal
  noise: Noise
  model: Model
  loss: Loss
  order: Order
  tail: Tail
  seed: Seed
  noise.df: $\nu$
  noise.decay: noise decay
  signal.variance: $\sigma_a^2$
  model.rows: rows
  model.snr: SNR
  model.block_size: block size
  level: level
  model.decay: design decay
  model.basis: basis of $\beta$

values:
  signal=ordered_sparse: Ordered sparse
  signal=sobolev: Sobolev
  signal=deaton: Deaton's polynomial
  signal=xu: Xu's prior
  signal=fixed: Fixed $\theta$
  signal=random_effects: Random effects
  signal=donoho_johnstone: Donoho-Johnstone
  signal.shape=flat: Flat
  signal.shape=linear: Linear
  signal.shape=geometric: Geometric
  signal.shape=spike: Spike
  signal.shape=zero: Zero
  signal.shape=least_favourable: Least favourable
  signal.shape=polynomial: Polynomial
  signal.function=blocks: Blocks
  signal.function=bumps: Bumps
  signal.function=heavisine: HeaviSine
  signal.function=doppler: Doppler
  noise=gaussian: Gaussian
  noise=student_t: Student $t$
  noise=laplace: Laplace
  noise=ar1: AR(1)
  noise=spectral: Spectral
  order=natural: Natural order
  order=shuffled: Shuffled
  tail=full: Full tail
  tail=pooled: Pooled tail
  model=regression: Regression
  model=sequence: Signal plus noise
  model.design=gaussian: Gaussian design
  model.design=equicorrelated: Equicorrelated design
  model.design=block: Block-correlated design
  model.design=spectral: Spectral design
  loss=squared: Squared error
  loss=absolute: Absolute error
  loss=test_error: Test error
  loss=prediction: Prediction error
  estimator.threshold=sure: SURE
  estimator.split=printed: printed split
  estimator.bins=true_scale: true-scale bins
  estimator.fill=interpolate: interpolated
  estimator.summary=median: median
  estimator.prior=anova: ANOVA
  estimator.prior=reml: REML
  estimator.prior=half_cauchy: half-Cauchy
