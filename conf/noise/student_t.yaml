_target_: simstudy.models.noise.student_t
sigma: 1
n: 1
df: 5
