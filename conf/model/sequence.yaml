_target_: simstudy.models.designs.sequence
