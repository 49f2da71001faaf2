# The phrases of methods.md and methods.tex. A user's own function has none, and is named instead.
# `values` has a phrase for each named value of a key. A key under `only_with` is mentioned only beside those values.
model:
  sequence:
    text: $y = \theta + \varepsilon$, with $p$ coordinates
  regression:
    text: the linear model $y = X\theta + \varepsilon$, with $p$ columns
    values:
      design:
        gaussian: Gaussian rows, redrawn in each replicate, with correlation $\rho^{|i-j|}$ between columns $i$ and $j$
        equicorrelated: Gaussian rows, redrawn in each replicate, with correlation $\rho$ between any two columns
        block: Gaussian rows, redrawn in each replicate, with correlation $\rho$ within each block of columns
        spectral: a fixed design whose singular values fall as a power of their rank
      basis:
        columns: ""
        singular: $\theta$ expressed along the right singular vectors of $X$
    only_with:
      rho: {design: [gaussian, equicorrelated, block]}
      decay: {design: [spectral]}
      block_size: {design: [block]}

signal:
  ordered_sparse:
    text: zero beyond its first $s$ entries
    values:
      shape:
        flat: equal entries
        linear: entries that fall linearly
        geometric: squared entries that fall geometrically
        spike: only the first of them nonzero
        zero: all of them zero
    only_with:
      R: {amplitude: [null], model.snr: [null]}
      ratio: {shape: [geometric]}
    symbols: {R: '$\theta_1^2 = R$', amplitude: '$\theta_1$'}
  sobolev:
    text: on the boundary of the Sobolev ellipsoid $\sum_i i^{2\beta}\theta_i^2 \leq r^2$
    values:
      shape:
        least_favourable: Pinsker's least favourable profile
        polynomial: $\theta_i \propto i^{-\beta-1}$
        spike: a single nonzero entry
    only_with:
      radius: {model.snr: [null]}
      position: {shape: [spike]}
    symbols: {radius: $r$}
  deaton:
    text: the coefficients of $p$ orthonormal polynomials on $n$ points
  donoho_johnstone:
    text: the coefficients of a test function of Donoho and Johnstone
    values:
      basis:
        wavelet: the periodic symmlet 8 basis
        cosine: the cosine basis
    symbols: {sd: its standard deviation}
  fixed:
    text: given, and padded with zeros
  random_effects:
    text: redrawn in each replicate as $\theta_i \sim N(0, \sigma_a^2)$
  xu:
    text: redrawn in each replicate as $\theta_i \sim N(0, i^{-a})$
    symbols: {decay: $a$}

noise:
  gaussian:
    text: independent Gaussian of variance $\sigma^2/n$
  student_t:
    text: independent Student $t$ on $\nu$ degrees of freedom, scaled to the variance $\sigma^2/n$
  laplace:
    text: independent Laplace of variance $\sigma^2/n$
  ar1:
    text: a stationary Gaussian AR(1) series of variance $\sigma^2/n$
  spectral:
    text: independent Gaussian, of variance $i^{2d}\sigma^2/n$ in coordinate $i$
    symbols: {decay: $d$}

loss:
  squared:
    text: the squared error $\sum_i (\hat\theta_i - \theta_i)^2$
  absolute:
    text: the absolute error $\sum_i |\hat\theta_i - \theta_i|$
  prediction:
    text: the squared error of the fitted values
  test_error:
    text: the expected squared error in predicting a new row, noise included

# Any other metric goes by its label.
metrics:
  fdr: the false discovery rate
  power: the power (the share of nonzero $\theta_i$ selected)
  type1: the type I error (the share of zero $\theta_i$ selected)
  coverage: the coverage of the intervals (averaged over the coordinates)
  signal_coverage: the coverage of the intervals for nonzero $\theta_i$
  ball_coverage: the coverage of the credible ball
  interval_length: the mean length of the intervals
  squared_bias: the squared bias
  variance: the variance
  seconds: the computing time

tuning:
  thinning: data thinning
  cv: cross-validation
  oracle: the true loss

software: {numpy: NumPy, scipy: SciPy, numba: Numba, python: Python}
