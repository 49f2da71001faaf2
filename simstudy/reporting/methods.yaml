# The phrases of methods.md and methods.tex. A user's own function has none, and is named instead.
# <key> stands for the key's values, or for their phrases under `values`. A sentence under `then` is left out if one of
# its keys has no value. A key under `only_with` has one only beside those values of other keys.
model:
  sequence:
    text: $y = \theta + \varepsilon$, with $p$ = <p> coordinates
  regression:
    text: the linear model $y = X\theta + \varepsilon$, with <rows> rows and $p$ = <p> columns
    then:
      - $X$ was <design>.
      - The vector $\theta$ held the coefficients along <basis>.
      - We scaled $\theta$ to a signal-to-noise ratio of <snr>, defined as $E(x^\top\theta)^2$ over the noise variance.
    values:
      design:
        gaussian: drawn anew in each replicate, with Gaussian rows whose entries $i$ and $j$ had the correlation
          $\rho^{|i-j|}$, for $\rho$ = <rho>
        equicorrelated: drawn anew in each replicate, with Gaussian rows whose entries all had the correlation <rho>
        block: drawn anew in each replicate, with Gaussian rows whose entries had the correlation <rho> within blocks
          of <block_size>
        spectral: fixed, with singular values proportional to $i^{-a}$, for $a$ = <decay>
        other: the fixed matrix <design>
      basis:
        columns: ""
        singular: the right singular vectors of $X$

signal:
  ordered_sparse:
    text: zero beyond its first $s$ = <s> entries, <shape>
    then:
      - Its largest entry was <amplitude>.
      - The square of its largest entry was $R$ = <R>.
      - We then multiplied the squares of its entries by <height>.
    values:
      shape:
        flat: which were equal
        linear: which fell linearly
        geometric: whose squares fell geometrically, by the factor <ratio>
        spike: of which only the first was nonzero
        zero: which were zero too
    only_with:
      R: {amplitude: [null], model.snr: [null]}
    silent: {height: 1}
  sobolev:
    text: on the boundary of the Sobolev ellipsoid $\sum_i i^{2\beta}\theta_i^2 \leq r^2$ with $\beta$ = <beta>, and had <shape>
    then:
      - The radius was $r$ = <radius>.
    values:
      shape:
        least_favourable: Pinsker's least favourable profile
        polynomial: $\theta_i \propto i^{-\beta-1}$
        spike: a single nonzero entry, at <position>
    only_with:
      radius: {model.snr: [null]}
  deaton:
    text: <coefficients> and then zeros, the coefficients of orthonormal polynomials on $n$ points
  donoho_johnstone:
    text: the coefficients in <basis> of Donoho and Johnstone's function <function>, scaled to the standard deviation <sd>
    values:
      basis:
        wavelet: the periodic symmlet 8 basis
        cosine: the cosine basis
  fixed:
    text: <theta>, padded with zeros
  random_effects:
    text: drawn anew in each replicate as $\theta_i \sim N(0, \sigma_a^2)$, with $\sigma_a^2$ = <variance>
  xu:
    text: drawn anew in each replicate as $\theta_i \sim N(0, i^{-a})$, with $a$ = <decay>

noise:
  gaussian:
    text: independent and Gaussian
  student_t:
    text: independent and Student's $t$ on <df> degrees of freedom, rescaled
  laplace:
    text: independent and Laplace
  ar1:
    text: a stationary Gaussian AR(1) series with the autocorrelation <rho>
  spectral:
    text: independent and Gaussian, and multiplied by $i^d$ in coordinate $i$, for $d$ = <decay>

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
  cv: 5-fold cross-validation
  oracle: the true loss

software: {numpy: NumPy, scipy: SciPy, numba: Numba, python: Python}
