"""ISV tensors written by slot name."""

import torch

from agent.controllers import start
from agent.isv.bootstrap import starting_row
from agent.isv.slots import SLOTS

# Every target that the hand-worked values rest on, so that tuning a default does not change them.
TARGETS = {
    "kl_target": 0.001,
    "gap_target": 0.03,
    "advantage_noise_target": 0.008,
    "per_alpha": 0.3,
    "per_alpha_calm": 0.2,
    "per_alpha_wild": 0.6,
    "kurt_halfway": 6,
    "edge_mass_target": 0.008,
    "ratio_headroom": 2,
    "clipped_target": 0.001,
    "shaping_scale": 0.1,
    "shaping_target": 0.02,
    "q_scale": 0.1,
    "controller_blend": 0.25,
}
# Signals that make every controller move.
LOUD = {
    "actor_kl": 0.01,
    "target_gap": 0.3,
    "advantage_var": 4.0,
    "advantage_abs": 1.0,
    "td_kurtosis": 21.0,
    "edge_mass": 0.064,
    "largest_ratio": 3.0,
    "clipped_high": 0.01,
    "clipped_low": 0.01,
    "hold_clipped_high": 0.01,
    "hold_clipped_low": 0.01,
    "abs_micro": 0.04,
    "abs_opp_cost": 0.01,
    "abs_market": 1.0,
    "q_spread": 0.5,
}


def rows(*members, device="cpu"):
    """A row for each dict of slot values. They are not checked, so a test can plant bad ones."""
    isv = torch.from_numpy(starting_row()).repeat(len(members), 1)
    for row, values in zip(isv, members, strict=True):
        for name, value in values.items():
            row[SLOTS[name].index] = value
    return isv.to(device)


def started(*members):
    """Such rows with the tests' targets, after the first emit."""
    isv = rows(*(TARGETS | values for values in members))
    start(isv)
    return isv


def read(isv, name):
    return isv[:, SLOTS[name].index].tolist()


def same_bits(a, b):
    return torch.equal(a.contiguous().view(torch.uint8), b.contiguous().view(torch.uint8))
