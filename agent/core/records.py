"""The records that the kernels and their twins share. A field is a tile, a tensor, an array or a float.

Where a record is stored, its fields are the planes of one tensor, in this order. The record in capitals
holds their numbers: `state.lanes[:, LANE.cooldown]`. Checkpoints hold `Lane` and `Position` in this order.
"""

from typing import Any, NamedTuple


class RowOffsets(NamedTuple):
    """Where a member's market begins, in rows of the device's tables."""

    features: Any
    steps: Any


class StartRange(NamedTuple):
    """The rows of one training window at which a lane may begin a tick."""

    first: Any
    last: Any
    places_before: Any  # how many such rows the member's earlier windows have


class Episode(NamedTuple):
    """What one validation lane covers."""

    first: Any
    steps: Any


class CriticRow(NamedTuple):
    """The parts of a critic's flat row, in the order of `Layout.critic`."""

    w1: Any
    w2: Any
    w3: Any
    b1: Any
    b2: Any
    b3: Any


class ActorRow(NamedTuple):
    w1: Any
    w2: Any
    b1: Any
    b2: Any


class Lane(NamedTuple):
    """One account at a close."""

    exposure: Any  # position over equity
    stop: Any  # the stop's price over the close, less 1
    held: Any  # the open trade's bars
    pnl: Any  # its profit over equity
    streak: Any  # losing trades in a row
    cooldown: Any  # bars for which it must still Hold


class Position(NamedTuple):
    """As much of a `Lane` as the replay keeps."""

    exposure: Any
    stop: Any
    held: Any


class Selection(NamedTuple):
    """All but the direction come from e_dir alone."""

    direction: Any
    conviction: Any
    q_gap: Any
    magnitude_conviction: Any
    q_spread: Any


class TrajectoryStep(NamedTuple):
    """What the rollout notes at each step: the direction, e_dir, the `Position` before it, and the order."""

    direction: Any
    e_short: Any
    e_hold: Any
    e_long: Any
    e_flat: Any
    exposure: Any
    stop: Any
    held: Any
    target: Any
    size: Any  # indexes `SIZES`
    log_prob: Any  # of that size
    value: Any
    modes: Any  # the actor's likeliest sizes: 3 * Short's + Long's
    seen_position: Any
    seen_stop: Any


class LedgerTerms(NamedTuple):
    rate: Any  # fees and slippage, over the value traded
    carry_long: Any  # a year, over the value held
    carry_short: Any
    stop_vols: Any  # the stop's distance, in the volatility of the step that opens the trade; 0 is no stop


class Flows(NamedTuple):
    """What one instrument does over one step, over the account's equity at its start."""

    net: Any  # gross less cost and carry
    gross: Any
    cost: Any
    carry: Any
    closing: Any  # the share of `net` that belongs to the trade that the order ended
    turnover: Any
    value: Any  # of the position at the next close
    stop: Any  # over the next close; it means nothing without a position
    target: Any  # as filled: where the step is blocked, the exposure that was held
    ended: Any  # the order ended a trade
    stopped: Any  # a stop then ended one


class Fill(NamedTuple):
    """The `Flows` of an account of one instrument. `exposure` and `stop` are as at the next close."""

    net: Any  # -1 at the worst
    gross: Any
    cost: Any
    carry: Any
    closing: Any
    turnover: Any
    exposure: Any
    stop: Any
    target: Any
    ended: Any
    stopped: Any
    ruined: Any


class Components(NamedTuple):
    """The terms of the reward, in volatilities."""

    base: Any
    cost: Any
    carry: Any
    micro: Any
    opp_cost: Any


class Reward(NamedTuple):
    """The `Components`, then which cap clipped the trade reward and the Hold reward: 1, 0 or -1."""

    base: Any
    cost: Any
    carry: Any
    micro: Any
    opp_cost: Any
    clipped: Any
    hold_clipped: Any


class ActorSample(NamedTuple):
    """What the actor learns from, for each of this tick's steps."""

    seen_position: Any
    seen_stop: Any
    direction: Any
    size: Any  # -1 where none was drawn
    log_prob: Any
    value: Any
    ruined: Any


class Tallies(NamedTuple):
    """The rollout's sums. Each feeds the slot of its name, and those slots lie side by side."""

    share_short: Any
    share_hold: Any
    share_long: Any
    share_flat: Any
    position_changes: Any
    mean_net: Any
    q_spread: Any
    q_gap: Any
    mean_conviction: Any
    mean_magnitude_conviction: Any
    clipped_high: Any
    clipped_low: Any
    hold_clipped_high: Any
    hold_clipped_low: Any
    abs_micro: Any
    abs_opp_cost: Any
    abs_market: Any


class LearnerSignals(NamedTuple):
    """The learners' means over a tick. They feed slots as `Tallies` do."""

    target_gap: Any
    edge_mass: Any
    critic_loss: Any
    actor_kl: Any
    largest_ratio: Any
    advantage_abs: Any


class Transition(NamedTuple):
    """Where one direction leads from a replayed row."""

    next_position: Any
    next_stop: Any
    reward: Any
    next_best: Any  # the online critic's best direction there
    next_value: Any


class CriticStats(NamedTuple):
    """What the critic measures on one target."""

    target_gap: Any
    edge_mass: Any
    loss: Any
    td_error: Any


class ValidationSums(NamedTuple):
    """One validation lane's sums of 1, of its net returns and of their squares."""

    steps: Any
    total: Any
    squares: Any


def _numbered(record: Any) -> Any:
    return record(*range(len(record._fields)))


ROW_OFFSETS: RowOffsets = _numbered(RowOffsets)
START_RANGE: StartRange = _numbered(StartRange)
EPISODE: Episode = _numbered(Episode)
LANE: Lane = _numbered(Lane)
POSITION: Position = _numbered(Position)
TRAJECTORY: TrajectoryStep = _numbered(TrajectoryStep)
COMPONENTS: Components = _numbered(Components)
ACTOR_BATCH: ActorSample = _numbered(ActorSample)
TALLIES: Tallies = _numbered(Tallies)
TRANSITION: Transition = _numbered(Transition)
CRITIC_STATS: CriticStats = _numbered(CriticStats)
VALIDATION_SUMS: ValidationSums = _numbered(ValidationSums)
