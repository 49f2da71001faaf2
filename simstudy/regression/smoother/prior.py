"""The prior, and the limits of the search. Lengths are shares of the range of x, and a cost is −log of prior odds."""

# The trend is a stationary Gaussian process. Each kernel has a prior chance, and a ratio between its lengths.
KERNELS = {"exponential": (0.2, 12.0), "matern": (0.3, 4.0), "gaussian": (0.5, 2.0)}
LONGEST_LENGTH = 1.5
SHORTEST_LENGTH = 1.5  # In typical steps between knots. A shorter trend could not be told from noise.
WEAKEST_TREND, STRONGEST_TREND = -2.0, 28.0  # The log of its first term's variance over σ².
TYPICAL_TREND = (4.0, 4.0)  # The centre and scale of a Cauchy law on that logarithm.
LARGEST_TREND = 1.0  # In ranges of y. The prior on the trend's sd falls off beyond this.

# Features.
LARGEST_FEATURE = 0.5  # The largest prior sd of a coefficient, in ranges of y.
COST_OF_ATOM = 1.0  # Also of each harmonic that a season skips.
COST_OF_ANY_SHAPE = 2.0  # A curve with one step, kink, rise or bump may well have more.
COST_OF_SHAPE, COST_OF_OUTLIER = 1.5, 2.5  # Apart from the choice of a place.
COST_OF_SEASON = 1.5  # Apart from the choice of its period.
NARROWEST_BUMP = 1.4  # Times the distance to the nearest row, so that its top is seen.
FEWEST_CYCLES, FEWEST_CELLS = 1.8, 11  # Of a season.
MOST_HARMONICS = 12

# Between the first and the last x, the curve leaves the range of y by at most this share of that range.
MOST_OVERSHOOT = 0.45

# Beyond the data the slope may also wander. Over one range of x, it does so by WANDER times as much as it differs
# between so many equal parts of the data, without the seasons.
WANDER, CHORDS = 2.5, 8

# The log of the noise variance.
NOISE_COSINES = 6
DF_PER_COSINE = 8  # Among fewer rows, a steep stretch of the curve would pass for a noisy one.
END_CELLS = 2  # At either end, so many cells are no evidence of a noisy stretch.
NOISE_SD = 1.5  # Of the first cosine's coefficient. The k-th has 1/k of it.
COST_OF_CHANGING_NOISE = 1.5
POWER_OF_LEVEL = (1.5, 0.7)  # The mean and sd of p, where the variance is like μᵖ. Counts have 1, and percentages 2.
LEAST_NOISE = 1e-6  # Of the spread of y.

# Rival forms of the model.
COSTS_OF_LOG_X = {30: -4.0, 5: 0.0}  # By how many times as densely as even ones the x crowd together, as doses do.
COST_OF_LOG_LINK = 1.5
COST_OF_SHARED_ERRORS = 2.0
FEW_LEVELS = 12  # Replicates at fewer x than this, if those are regular, are planned and share no errors.
LEAST_SPAN_FOR_LOG = 3.0  # The largest y over the smallest.
EXPONENTIAL_UP_TO = 2.0  # Times the largest y. Beyond, the inverse of the log link follows its tangent.

# Limits on the work.
KNOTS, FINE_KNOTS = 150, 450
USUAL_CELLS, MOST_CELLS = 2**14, 2**17
MOST_COLUMNS = 80
MOST_ROUNDS, MOST_SEARCHES = 6, 4
LEAST_CHANCE = 0.05  # Of a model that takes part in the predictions.
