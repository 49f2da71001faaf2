_target_: simstudy.models.signals.xu
decay: 2
