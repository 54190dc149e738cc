"""Double-DQN C51 targets (van Hasselt et al., 2016; Bellemare et al., 2017).

An order does not move the market, so what each of the four directions would have earned at a replayed
bar is known. Every drawn row therefore gives four targets, which share one draw of the market's noise.
"""

import numpy as np
from torch import Tensor

from agent import constants as c
from agent.core.networks import atoms
from agent.core.records import POSITION, READING, Outcome, Position
from agent.core.state import State
from agent.reference.arrays import Array, silent
from agent.reference.direction import expected_values, first_best, masses
from agent.reference.forward import Critic, account_inputs, features_at, observe
from agent.reference.ledger import settle
from agent.reference.orders import interval_of, lane_terms, steps_at, vol_at, wanted_exposure
from agent.reference.projection import project
from agent.reference.reward import shape_reward


def drawn_rows(state: State) -> tuple[Array, Position]:
    """The drawn rows' bars and positions, each [members, rows]."""
    rows = state.drawn.long()
    lanes = state.replay_lane.gather(2, rows[:, None].expand(-1, len(POSITION), -1))
    return state.replay_bar.gather(1, rows).numpy(), Position(*lanes.numpy().swapaxes(0, 1))


def _next_features(state: State) -> Tensor:
    bars = state.replay_bar.gather(1, state.drawn.long()).numpy()
    return features_at(state, bars + interval_of(state.isv.numpy()))


@silent
def look_ahead(state: State) -> None:
    """Take each direction from each drawn row, and ask the online critic what is best next."""
    isv, (bars, (exposure, stop, held)) = state.isv.numpy(), drawn_rows(state)
    terms, sizes = lane_terms(isv), state.replay_sizes.gather(1, state.drawn.long()).numpy()
    direction = np.arange(4)[:, None, None]  # a leading axis
    target = wanted_exposure(direction, np.where(direction == c.SHORT, sizes // 3, sizes % 3), exposure, isv)
    step = steps_at(state, bars)
    fill = settle(exposure, target, stop, step, terms, np)
    parts = shape_reward(direction, exposure, held, fill, step, isv)
    reward = parts.base + parts.cost + parts.carry + parts.micro + parts.opp_cost
    seen = account_inputs(fill.exposure, fill.stop, vol_at(state, bars + interval_of(isv)), terms)
    critic, features = Critic.of(state.critic.online, state.layout), _next_features(state)
    # A direction at a time, so that the logits stay in the CPU's cache.
    for k, (position, distance) in enumerate(zip(*seen, strict=True)):
        e_dir = expected_values(masses(critic.logits(observe(features, position, distance))))
        outcome = Outcome(position, distance, reward[k], next_best=first_best(e_dir), next_value=e_dir.max(1))
        state.outcomes.numpy()[:, :, k] = np.stack(outcome, 1)


@silent
def make_targets(state: State) -> None:
    """Project the target network's distribution of each best next direction. Writes `targets`, `readings`."""
    critic, features = Critic.of(state.critic.lagged, state.layout), _next_features(state)
    for direction in range(4):
        outcome = Outcome(*state.outcomes[:, :, direction].unbind(1))
        x = observe(features, outcome.next_position.numpy(), outcome.next_stop.numpy())
        probs = critic.chosen_logits(x, outcome.next_best.long())
        probs /= masses(probs.mT).sum(1)[..., None]
        projected = project(probs, outcome.reward, state.isv)
        state.targets[:, direction, :, : c.ATOMS] = projected
        mean = (probs * atoms(probs)).sum(2)  # a product's last bit would depend on the number of members
        state.readings[:, READING.target_gap, direction] = (mean - outcome.next_value).abs()
        state.readings[:, READING.edge_mass, direction] = projected[..., 0] + projected[..., -1]
