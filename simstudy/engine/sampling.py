"""The sampler of a cell: ours, or one around a user's model."""

from simstudy.engine.cells import Cell, Offer
from simstudy.engine.signal_in_noise import SignalInNoise, signal_in_noise
from simstudy.engine.users_model import UsersModel
from simstudy.usercode.call_request import Context

Sampler = SignalInNoise | UsersModel


def make_sampler(cell: Cell, offer: Offer, context: Context) -> Sampler:
    if cell.has_users_model:
        return UsersModel(cell, offer)
    return signal_in_noise(cell, context)
