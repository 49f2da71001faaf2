_target_: simstudy.models.noise.student_t
sigma: 1
n: ${oc.select:'..signal._defaults_[noise.n]',1}
df: 5
