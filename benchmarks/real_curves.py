"""Real curves from R's packages datasets, MASS, boot and astsa, and designs that could throw a smoother."""

import numpy as np
from sklearn.model_selection import KFold

from benchmarks import curves

# In each group, every third curve was set aside, and did not guide the design.
SEASONAL = """AirPassengers UKgas nottem JohnsonJohnson UKDriverDeaths USAccDeaths co2 ldeaths birth flu hor prodn unemp
polio cmort tempr soi rec lynx sunspot.year salmon part chicken Hare""".split()  # noqa: SIM905
OTHERS = """cars faithful airquality Nile DNase ChickWeight attenu mcycle GAGurine uspop Boston LakeHuron airmiles
wtloss Puromycin pressure Theoph WWWusage Indometh discoveries calcium trees Loblolly gtemp_land""".split()  # noqa: SIM905
COLUMNS = {  # x and y, where they are not the whole table.
    "faithful": "2:1",
    "airquality": "c('Temp', 'Ozone')",
    "DNase": "2:3",
    "ChickWeight": "2:1",
    "attenu": "4:5",
    "Boston": "c('lstat', 'medv')",
    "Puromycin": "1:2",
    "Theoph": "4:5",
    "Indometh": "2:3",
    "trees": "c(1, 3)",
    "Loblolly": "2:1",
}


def is_set_aside(name):
    return (SEASONAL + OTHERS).index(name) % 3 == 2


def load(name):
    table = f"if (is.ts({name})) data.frame(c(time({name})), c({name})) else {name}[{COLUMNS.get(name, '1:2')}]"
    packages = "suppressMessages({library(MASS); library(boot); library(astsa)})"
    return curves.r_table(f"{{{packages}; {table}}}").to_numpy(float).T


def folds(x):
    return list(KFold(10 if len(x) < 100 else 5, shuffle=True, random_state=0).split(x))


def knots(name, x):
    """For mgcv."""
    return min(len(x) // 2, 150) if name in SEASONAL else 40


def awkward_design(rng, kind, n):
    if kind == "clustered":
        return rng.choice(rng.random(rng.integers(2, 7)), n) + 10 ** rng.uniform(-4, -1.3) * rng.standard_normal(n)
    if kind == "tied":
        return rng.choice(rng.lognormal(0, 1.1, max(4, n // 2)), n)
    x = rng.random(n)
    return np.where(x > rng.uniform(0.2, 0.8), x + rng.uniform(0.5, 4), x)


def awkward_sample(rng, kind):
    """A known shape in x or in its rank, with normal, heavy-tailed or shared errors. One in four is exponentiated."""
    n = rng.choice([8, 15, 30, 60, 120])
    x = awkward_design(rng, kind, n)
    ranks = np.unique(x, return_inverse=True)[1]
    function, noise, _ = curves.SHAPES[rng.choice(list(curves.SHAPES))]
    truth = function((x - x.min()) / np.ptp(x) if rng.random() < 0.6 else ranks / ranks.max())
    errors = rng.choice([rng.standard_normal(n), rng.standard_t(2, n), rng.normal(rng.standard_normal(n)[ranks], 0.1)])
    y = truth / (truth.std() or 1) + noise * errors
    return x, np.exp(np.clip(y - y.mean(), -6, 6)) if rng.random() < 0.25 else y


def overshoot(model, x, y):
    """How far the curve leaves the range of y within that of x, as a share of the range of y."""
    mean = model.predict(np.linspace(x.min(), x.max(), 2000)[:, None])
    return max(mean.max() - y.max(), y.min() - mean.min(), 0) / np.ptp(y)
