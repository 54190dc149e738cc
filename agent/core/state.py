"""Every tensor that training keeps, for one group of members. The member is always the first axis."""

from collections.abc import Sequence

import torch
from torch import Tensor

from agent import constants as c
from agent.core.device_market import DeviceMarket
from agent.core.layout import Layout, padded
from agent.core.members import Member
from agent.core.records import (
    ACTOR_BATCH,
    COMPONENTS,
    CRITIC_STATS,
    EPISODE,
    LANE,
    POSITION,
    ROW_OFFSETS,
    START_RANGE,
    TALLIES,
    TRAJECTORY,
    TRANSITION,
    VALIDATION_SUMS,
)
from agent.core.shape import Shape
from agent.isv.slots import ISV_SIZE


def tiles(rows: int, tile: int) -> int:
    return -(-rows // tile)


class NetworkState:
    """A network and its optimiser, in flat rows.

    `lagged` is the critic's target network, or the actor's frozen copy. `gradient` holds one partial sum
    for each tile of rows, in multiples of `unit`. The kernels' matrix products read the float16 copies.
    """

    def __init__(self, members: int, size: int, rows: int, device: torch.device) -> None:
        self.online, self.lagged, self.first, self.second, self.best = (
            torch.empty(members, size, device=device) for _ in range(5)
        )
        self.online16, self.lagged16 = (
            torch.empty(members, size, dtype=torch.float16, device=device) for _ in range(2)
        )
        # On a GPU the partial sums are much of a tick's traffic. The unit keeps them in float16's range.
        kind, self.unit = (
            (torch.float16, 4 / padded(rows, 1)) if device.type == "cuda" else (torch.float32, 1.0)
        )
        self.gradient = torch.empty(members, tiles(rows, c.ROW_TILE), size, dtype=kind, device=device)


class TrainingState:
    """Allocated, not filled: `agent.training.resets.fold_reset` does that. Planes are named in `records`."""

    def __init__(self, market: DeviceMarket, members: Sequence[Member], shape: Shape) -> None:
        self.market, self.members, self.shape = market, members, shape
        self.layout = Layout(market.sources[0].features.shape[1], shape.hidden)
        count, device = len(members), market.features.device
        lanes, horizon, batch = shape.lanes, shape.horizon, shape.batch

        def new(*size: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.empty(count, *size, dtype=dtype, device=device)

        self.isv = new(ISV_SIZE)
        self.seed = new(dtype=torch.int64)
        self.mean, self.scale = new(self.layout.inputs), new(self.layout.inputs)
        self.tick = new(dtype=torch.int64)  # it is the random counter, Adam's step and the replay cursor
        self.collected = new(dtype=torch.int64)  # steps since the frozen actor was refreshed
        self.critic = NetworkState(count, self.layout.critic_size, batch, device)
        self.actor = NetworkState(count, self.layout.actor_size, self.half_batch, device)

        # Where the member's lanes may stand, as `agent.core.windows` lays it out.
        instruments = max(len(member.windows) for member in members)
        self.row_offsets = new(len(ROW_OFFSETS), dtype=torch.int64)
        self.start_ranges = new(len(START_RANGE), padded(instruments, 1), dtype=torch.int32)
        self.places, self.training_steps = new(dtype=torch.int32), new()  # steps that do not overlap
        self.sparsity = new(self.layout.features)  # a factor on the group lasso's pull on each
        self.episodes = new(len(EPISODE), c.VALIDATION_LANES, dtype=torch.int32)
        self.episode_weights, self.validation_steps = new(c.VALIDATION_LANES), new()  # likewise

        self.bar = new(lanes, dtype=torch.int32)  # -1 - bar where the lane must move
        self.lanes = new(len(LANE), lanes)

        leaves = tiles(shape.replay, c.REPLAY_LEAF)
        self.replay_bar = new(shape.replay, dtype=torch.int32)
        self.replay_lane = new(len(POSITION), shape.replay)
        self.replay_sizes = new(shape.replay, dtype=torch.int8)  # the actor's modes: 3 * Short's + Long's
        self.priorities = new(leaves * c.REPLAY_LEAF, dtype=torch.int32)
        self.leaves = new(leaves, dtype=torch.int32)

        # What one kernel hands to the next within a tick.
        self.start_bar = new(lanes, dtype=torch.int32)  # where each lane began the tick
        self.trajectory = new(len(TRAJECTORY), horizon, lanes)
        self.actor_batch = new(len(ACTOR_BATCH), horizon, lanes)
        self.rewards = new(len(COMPONENTS), horizon, lanes)
        self.last_value = new(lanes)
        self.tallies = new(tiles(shape.steps_per_tick, c.STEP_TILE), len(TALLIES))
        self.advantages = new(horizon, lanes)
        self.ratios = new(horizon * lanes)  # 0 where no size was drawn
        self.drawn, self.importance = new(batch, dtype=torch.int32), new(batch)
        self.transitions = new(len(TRANSITION), 4, batch)
        self.targets = new(4, batch, c.PADDED_ATOMS, dtype=self.critic.gradient.dtype)
        self.critic_stats = new(len(CRITIC_STATS), 4, batch)
        self.validation_sums = new(len(VALIDATION_SUMS), c.VALIDATION_LANES)

        # The best snapshot so far; its weights are in each network's `best`.
        self.best_isv, self.best_score, self.best_tick = new(ISV_SIZE), new(), new(dtype=torch.int64)
        self.snapshot_tick = new(dtype=torch.int64)  # negative where the score chooses
        self.recoveries = new(dtype=torch.int64)

    @property
    def half_batch(self) -> int:
        """The rows in the first of the actor's two steps. The second takes the rest."""
        return tiles(self.shape.steps_per_tick, 2)

    def tensors(self) -> dict[str, Tensor]:
        """Every tensor by name, such as `bar` or `critic.online`."""
        found = dict(vars(self))
        for role in ("critic", "actor"):
            found |= {f"{role}.{name}": value for name, value in vars(getattr(self, role)).items()}
        return {name: value for name, value in found.items() if isinstance(value, Tensor)}
