# Rays of classes, with σ = 1. A key in `powers` is its value in `at` (1 by default) times t to that power.
# t runs over `t`, or over `t_full_draw` for an estimator that cannot use the pooled tail (null: the ray is left out).
# `factor` is the part of the rate whose exponent is fitted along the ray.

# The ordered-sparse class, with R ≥ λ.
p:
  title: p = t, s = 5, R = 16λ
  at: {s: 5, R: 16}
  powers: {p: 1}
  t: [1e3, 1e12]
  t_full_draw: [16, 65536]
  factor: log(ep/s)
p_at_floor:
  title: p = t, s = 1, R = λ
  at: {s: 1, R: 1}
  powers: {p: 1}
  t: [1e3, 1e12]
  t_full_draw: null
s:  # p grows with s: at a fixed p this would not be a ray, as s cannot pass p.
  title: s = t, p = 2t, R = 16λ
  at: {p: 2, R: 16}
  powers: {s: 1, p: 1}
  t: [10, 1e4]
  factor: s
s_at_floor:
  title: s = t, p = 2t, R = λ
  at: {p: 2, R: 1}
  powers: {s: 1, p: 1}
  t: [10, 1e4]
n:
  title: n = t, p = 200, s = 10, R = 1
  at: {p: 200, s: 10, R: 1}
  powers: {n: 1}
  t: [1e3, 1e12]
  factor: λ
R_up:
  title: R = tλ, p = 100, s = 4
  at: {p: 100, s: 4}
  powers: {R: 1}
  t: [1e3, 1e12]
  factor: log(1 + R/λ)
R_with_p:
  title: R = tλ, p = t, s = 4
  at: {s: 4}
  powers: {R: 1, p: 1}
  t: [100, 1e8]
  t_full_draw: [16, 65536]

# The ordered-sparse class, with R → 0.
R_down:
  title: R = λ/t, p = 1000, s = 5
  at: {p: 1000, s: 5}
  powers: {R: -1}
  t: [100, 1e8]
R_down_with_p:
  title: R = λ/t, p = t², s = 1
  at: {s: 1}
  powers: {R: -1, p: 2}
  t: [31.6, 1e6]
  t_full_draw: [4, 256]
R_down_with_s:
  title: R = λ/t², s = t, p = 2t
  at: {p: 2}
  powers: {R: -2, s: 1, p: 1}
  t: [10, 1e4]

# Sobolev ellipsoids. Where n or the radius moves, sₙ = t.
sobolev_n:
  title: β = 1, n = t³, p = 10t
  at: {p: 10, beta: 1}
  powers: {n: 3, p: 1}
  t: [5.62, 1000]
  factor: λ
sobolev_smoother:
  title: β = 2, n = t⁵, p = 10t
  at: {p: 10, beta: 2}
  powers: {n: 5, p: 1}
  t: [5.62, 1000]
sobolev_radius:
  title: β = 1, radius² = t³, p = 10t
  at: {p: 10, beta: 1}
  powers: {radius: 1.5, p: 1}
  t: [5.62, 1000]
  factor: radius
sobolev_p:
  title: β = 1, sₙ = 10, p = t
  at: {n: 1000, beta: 1}
  powers: {p: 1}
  t: [1e3, 1e12]
  t_full_draw: [32, 65536]
  factor: log(p/sₙ)
sobolev_n_with_p:
  title: β = 1, n = p = t³
  at: {beta: 1}
  powers: {n: 3, p: 3}
  t: [5.62, 1000]
  t_full_draw: [2.5, 40]
