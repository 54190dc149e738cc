"""Double-DQN C51 targets (van Hasselt et al., 2016; Bellemare et al., 2017).

An order does not move the market, so what each of the four directions would have earned at a replayed
bar is known. Every drawn row therefore gives four targets, which share one draw of the market's noise.
"""

import torch
from torch import Tensor

from agent import constants as c
from agent.core.networks import atoms
from agent.core.records import OUTCOME, POSITION, READING, Outcome, Position
from agent.core.state import State
from agent.reference.direction import expected_values, first_best
from agent.reference.forward import Critic, account_inputs, features_at, observe
from agent.reference.ledger import settle
from agent.reference.orders import interval_of, lane_terms, steps_at, vol_at, wanted_exposure
from agent.reference.projection import project
from agent.reference.reward import shape_reward


def drawn_rows(state: State, copies: int) -> tuple[Tensor, Position]:
    """The drawn rows' bars and positions, each [members, rows], the whole batch `copies` times."""
    rows = state.drawn.long().repeat(1, copies)
    lanes = state.replay_lane.gather(2, rows[:, None].expand(-1, len(POSITION), -1))
    return state.replay_bar.gather(1, rows), Position(*lanes.unbind(1))


def _next_features(state: State) -> Tensor:
    return features_at(state, state.replay_bar.gather(1, state.drawn.long()) + interval_of(state.isv))


def look_ahead(state: State) -> None:
    """Take each direction from each drawn row, and ask the online critic what is best next."""
    isv, batch, terms = state.isv, state.shape.batch, lane_terms(state.isv)
    bars, lanes = drawn_rows(state, 4)
    exposure, stop, held = lanes
    direction = torch.arange(4 * batch, device=isv.device)[None] // batch
    sizes = state.replay_sizes.gather(1, state.drawn.long()).repeat(1, 4)
    target = wanted_exposure(
        direction, torch.where(direction == c.SHORT, sizes // 3, sizes % 3), exposure, isv
    )
    step = steps_at(state, bars)
    fill = settle(exposure, target, stop, step, terms, torch)
    parts = shape_reward(direction, exposure, held, fill, step, isv)
    reward = parts.base + parts.cost + parts.carry + parts.micro + parts.opp_cost
    seen = account_inputs(fill.exposure, fill.stop, vol_at(state, bars + interval_of(isv)), terms)
    critic, features = Critic.of(state.critic.online, state.layout), _next_features(state)
    # A direction at a time, so that the logits stay in the CPU's cache.
    inputs = zip(*(column.split(batch, 1) for column in seen), strict=True)
    e_dir = torch.cat(
        [expected_values(critic.logits(observe(features, *own)).softmax(2)) for own in inputs], 2
    )
    outcome = Outcome(seen[0], seen[1], reward, next_best=first_best(e_dir), next_value=e_dir.amax(1))
    state.outcomes.flatten(2).copy_(torch.stack(outcome, 1))


def make_targets(state: State) -> None:
    """Project the target network's distribution of each best next direction. Writes `targets`, `readings`."""
    critic, features = Critic.of(state.critic.lagged, state.layout), _next_features(state)
    for direction in range(4):
        outcomes, readings = state.outcomes[:, :, direction], state.readings[:, :, direction]
        x = observe(features, outcomes[:, OUTCOME.next_position], outcomes[:, OUTCOME.next_stop])
        best = outcomes[:, OUTCOME.next_best, None, None].long().expand(-1, 1, c.ATOMS, -1)
        probs = critic.logits(x).gather(1, best)[:, 0].softmax(1).mT.contiguous()
        projected = project(probs, outcomes[:, OUTCOME.reward], state.isv)
        state.targets[:, direction, :, : c.ATOMS] = projected
        readings[:, READING.target_gap] = (
            (probs * atoms(probs)).sum(2) - outcomes[:, OUTCOME.next_value]
        ).abs()
        readings[:, READING.edge_mass] = projected[..., 0] + projected[..., -1]
