# simstudy check lemma19
position: 250
statement: "Refining s + 1 constant blocks by M contiguous bins leaves at most (s + 1)M sub-blocks."
_target_: simstudy.paper.claims.lemmas.lemma19
p: 9
