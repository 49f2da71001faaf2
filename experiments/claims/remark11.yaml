# simstudy check remark11
position: 170
statement: "The posterior trace is of the order of the risk bound, so risk + trace is at most C times Theorem 7's rate."
_target_: simstudy.claims.bounds.rate_bound
quantity: second_moment
estimator: {estimator: isotonic_eb}
rays: [p, s, n, R_up]
printed: {rate: theorem7}
repaired:
  statement: "Risk + trace is at most C·λ(s + √p)."
  rate: sparse_root_p
