"""What evaluation finds, as values: the verdict, the notes and the advice. `report.sentences` words them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto

from agent.dataset.doubts import Doubt

T_NEEDED = 2.0
P_NEEDED = 0.05  # of the best of a run's tries
TRADES_NEEDED = 10
MIN_JUDGED = 16  # bars; fewer than this are not judged at all


class Reason(StrEnum):
    """Why a verdict is what it is. The first that holds gives it."""

    TOO_FEW_BARS = auto()
    RUINED = auto()
    OVERSIZED = auto()  # both t values pass, but volatility drag left it behind cash
    DOUBTFUL_DATA = auto()
    DELISTINGS = auto()  # significant only if longs that delisted lost nothing beyond their last price
    MANY_TRIES = auto()  # both t values pass, but the best of so many tries could by luck
    SIGNIFICANT = auto()
    FEW_TRADES = auto()
    NO_TIMING = auto()
    NO_PROFIT = auto()
    NO_PROFIT_OR_TIMING = auto()

    @property
    def outcome(self) -> str:
        """The summary's `verdict`: edge, collapsed or no_edge."""
        return {Reason.SIGNIFICANT: "edge", Reason.FEW_TRADES: "collapsed"}.get(self, "no_edge")

    @property
    def too_large(self) -> bool:
        """Whether the account lost by the size of its positions."""
        return self in (Reason.RUINED, Reason.OVERSIZED)


@dataclass(frozen=True)
class Evidence:
    """The Newey-West t of the net returns and of the market timing, and the number of closed trades.

    round_trips: the value traded over twice the mean gross exposure, which counts resizing too.
    """

    t_net: float
    t_timing: float
    median_seed_trades: float
    round_trips: float = 0.0

    @property
    def reason(self) -> Reason:
        """What the statistics say, if nothing rules an edge out."""
        few = max(self.median_seed_trades, self.round_trips) < TRADES_NEEDED
        return Reason.FEW_TRADES if few and self.by_t is not Reason.SIGNIFICANT else self.by_t

    @property
    def by_t(self) -> Reason:
        """What the two t values say, however little it traded."""
        profit, timing = self.t_net >= T_NEEDED, self.t_timing >= T_NEEDED
        if profit and timing:
            return Reason.SIGNIFICANT
        return Reason.NO_TIMING if profit else Reason.NO_PROFIT if timing else Reason.NO_PROFIT_OR_TIMING


@dataclass(frozen=True)
class Tries:
    """runs: the other tries that a run counted, by the names of their folders.

    p_value, timing_p_value: the chance that the best of them all would reach its t by luck, if it has one.
    """

    runs: Sequence[str]
    p_value: float | None
    timing_p_value: float | None

    @property
    def count(self) -> int:
        return len(self.runs) + 1


@dataclass(frozen=True)
class Verdict:
    """doubt: the one that rules out an edge, even where a loss is the reason. ruined_at: a timestamp.

    total_return, cash_return: of the account and of cash, or else of its benchmark, over the judged bars.
    """

    reason: Reason
    evidence: Evidence
    doubt: Doubt | None = None
    ruined_at: str | None = None
    total_return: float = 0.0
    cash_return: float = 0.0
    tries: Tries | None = None

    @property
    def outcome(self) -> str:
        return self.reason.outcome


@dataclass(frozen=True)
class Note:
    """Something to know before trusting a result. It does not change the verdict."""


@dataclass(frozen=True)
class AccountsRuined(Note):
    """count: None where the seeds share one account."""

    count: int | None


@dataclass(frozen=True)
class FoldsInCash(Note):
    """No member of these folds was left to trade."""

    folds: Sequence[int]


@dataclass(frozen=True)
class GrowthCapped(Note):
    """Equity stopped compounding at this multiple."""

    growth: float


@dataclass(frozen=True)
class CoarseLots(Note):
    """A full position in `symbols` is under `lots_needed`. A single instrument is not named."""

    capital: float
    symbols: Sequence[str]
    fewest_lots: float
    lots_needed: int


@dataclass(frozen=True)
class VolumeNotInUnits(Note):
    """These pay no impact. A single instrument is not named."""

    symbols: Sequence[str]


@dataclass(frozen=True)
class LimitsBroken(Note):
    """By the limit's settings, the share of the decisions in which too little could trade to keep it."""

    shares: Mapping[str, float]


@dataclass(frozen=True)
class ImplausibleSharpe(Note):
    """Under a benchmark, it is that of the excess return."""

    sharpe: float


@dataclass(frozen=True)
class ProfitInFewBars(Note):
    """The `largest` returns among all the `bars` made this share of the profit."""

    share: float
    largest: int
    bars: int


@dataclass(frozen=True)
class ProfitInOneHour(Note):
    share: float
    hours: Sequence[int]
    utc: bool


@dataclass(frozen=True)
class ProfitLostToDelay(Note):
    """With every order a bar late, this share of the profit is left."""

    share_left: float


@dataclass(frozen=True)
class ProfitInFewInstruments(Note):
    share: float
    symbols: Sequence[str]
    instruments: int


@dataclass(frozen=True)
class VolatilityOffTarget(Note):
    """relative: it is the tracking error."""

    volatility: float
    target: float
    relative: bool


@dataclass(frozen=True)
class FreeLeverage(Note):
    """The account was long this many times its equity on average, and paid no interest."""

    leverage: float


@dataclass(frozen=True)
class FreeShorts(Note):
    """The profit rests on shorts that paid no borrow fee. At this yearly rate, none of it would be left."""

    break_even_rate: float


@dataclass(frozen=True)
class NoDelistings(Note):
    """A sign of survivorship bias."""


@dataclass(frozen=True)
class ClosedInHalt(Note):
    """Positions were closed as delisted, but traded again. Holding on would have added `equity_change`."""

    symbols: Sequence[str]
    equity_change: float


@dataclass(frozen=True)
class BetterBaselines(Note):
    """sharpes: by name, the best first. relative: they are information ratios."""

    sharpes: Mapping[str, float]
    relative: bool = False

    @property
    def trainable(self) -> list[str]:
        """Those that are also a `model.kind`."""
        return [name for name in self.sharpes if name in ("ridge", "mlp", "momentum", "policy")]


@dataclass(frozen=True)
class MembersDropped(Note):
    """dropped: the fold and the seed of each member that diverged for good."""

    dropped: Sequence[tuple[int, int]]
    members: int


@dataclass(frozen=True)
class MembersRecovered(Note):
    recoveries: int


@dataclass(frozen=True)
class DoubtsWaived(Note):
    kinds: Sequence[str]


@dataclass(frozen=True)
class PricesAdjusted(Note):
    """adjusted: a value of `data.adjusted`. instruments: how many it applies to; None outside a universe."""

    adjusted: str
    instruments: int | None


class Diagnosis(StrEnum):
    """What stands between the result and an edge that can be traded."""

    TOO_FEW_BARS = auto()
    DOUBTFUL_DATA = auto()
    TOO_LARGE = auto()
    DELISTINGS = auto()
    MANY_TRIES = auto()
    NOTHING = auto()
    NEVER_TRADED = auto()
    FEW_TRADES = auto()
    NO_SIGNAL = auto()
    NO_TIMING = auto()
    COSTS = auto()
    AUTOCORRELATION = auto()


class NextStep(StrEnum):
    GIVE_LATER_BARS = auto()
    MEND_DATA = auto()
    REDUCE_SIZE = auto()
    USE_BASELINE = auto()
    TRAIN_LONGER = auto()
    TRADE = auto()
    RETRAIN = auto()
    EXPLAIN = auto()
    USE_OWN_BARS = auto()
    CONFIRM = auto()


# A summary gets shared and a path is private, so these stand for paths among a command's arguments.
RUN, RUN_CONFIG, DATA, LATER_DATA, NEW = "RUN", "RUN/config.yaml", "DATA", "LATER_DATA", "NEW"


@dataclass(frozen=True)
class Command:
    """A call of `isv-agent`: the subcommand, its arguments, and settings by their dotted names."""

    name: str
    arguments: Sequence[str]
    settings: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Advice:
    diagnosis: Diagnosis
    step: NextStep
    command: Command
    better: BetterBaselines | None = None
