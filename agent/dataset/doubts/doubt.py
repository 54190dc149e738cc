"""A doubt about the data: what was seen, what was done about it, and what the user can do."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any

from agent.dataset.bars import Bars, Ints, iso_timestamps
from agent.dataset.fills import FILLS, FillRule
from agent.errors import SettingsError

KINDS = (
    *("leak", "heikin_ashi", "renko", "interpolated", "backfilled", "smoothed", "wild_price"),
    *("closes_only", "bounce", "averaged", "no_trade", "limit_lock", "wide_spread"),
)
# What a doubt does to the verdict: nothing, blocks it if the profit rests on the doubt's rows, or blocks it.
MENDED, ROWS, BLOCKS = EFFECTS = ("mended", "rows", "blocks")
DAILY_SECONDS = 80_000  # bars this far apart, or more, go by their dates
_NAMED_BARS, _NAMED_SYMBOLS = 3, 8


class Action(StrEnum):
    """What was done about a doubt. `_ACTIONS` has each in words."""

    NEXT_CLOSE = auto()
    WAIT = auto()
    WAIT_AND_NEXT_CLOSE = auto()
    DECIDING_CLOSE = auto()
    CHECK_PROFIT = auto()
    NOT_MENDED = auto()
    NO_VERDICT = auto()
    UNSAFE_FILL = auto()
    UNSAFE_STOP = auto()
    OUTWEIGHED = auto()


_ACTIONS = {
    Action.NEXT_CLOSE: "Orders fill at the next close.",
    Action.WAIT: "Orders wait for a price that can be traded.",
    Action.WAIT_AND_NEXT_CLOSE: "Orders fill at the next close that can be traded.",
    Action.DECIDING_CLOSE: (
        "As --market.fill asks, orders fill at the very close that decided them. Real fills come later, so "
        "expect the results to be too good."
    ),
    Action.CHECK_PROFIT: "The run finds no edge if its profit rests on those bars.",
    Action.NOT_MENDED: "The run did not allow for it.",
    Action.NO_VERDICT: "No way of filling orders mends that, so the run cannot find an edge.",
    Action.UNSAFE_FILL: (
        "With this --market.fill orders would fill at those prices, so the run cannot find an edge."
    ),
    Action.UNSAFE_STOP: (
        "A tight stop would get out at such a price, ahead of a move that has already happened, so the run "
        "cannot find an edge."
    ),
    Action.OUTWEIGHED: (
        "The verdict rests on the other instruments, but the figures include what was earned on such bars."
    ),
}
_USUAL_ACTION = {MENDED: Action.WAIT, ROWS: Action.CHECK_PROFIT, BLOCKS: Action.NO_VERDICT}


@dataclass(frozen=True)
class Doubt:
    """Evidence that a price could not have been traded at, or that an input was not known at its time.

    sentence: what was seen, and where. advice: what the user can do. effect: one of `EFFECTS`.
    rows: the bars in doubt, from 0, where the effect is `ROWS`.
    rule: what it asks of the fill rule. fills: the fills under which that mends it.
    action: what was done, where that is not the usual one for its effect.
    """

    kind: str
    sentence: str
    advice: str
    effect: str
    symbol: str = ""
    rows: tuple[int, ...] = ()
    rule: FillRule = FillRule()  # noqa: RUF009 (it is frozen)
    fills: tuple[str, ...] = FILLS
    action: Action | None = None

    @property
    def remedy(self) -> str:
        """What was done, and what the user can do, in words."""
        return f"{_ACTIONS[self.action or _USUAL_ACTION[self.effect]]} {self.advice}".strip()

    def outweighed(self) -> "Doubt":
        """This doubt where it would block a verdict on its instrument, but the others carry the verdict."""
        advice = "Mend them, or choose the others with --data.symbols."
        return replace(self, action=Action.OUTWEIGHED, advice=advice)

    def public(self) -> dict[str, str]:
        """What `summary.json` and `inspect --json` list."""
        return {"kind": self.kind, "sentence": self.sentence, "remedy": self.remedy}

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "rows": list(self.rows), "rule": self.rule.to_json(), "fills": list(self.fills)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Doubt":
        doubt = cls(**stored)
        rule, action = FillRule.from_json(stored["rule"]), Action(doubt.action) if doubt.action else None
        return replace(doubt, rows=tuple(doubt.rows), rule=rule, fills=tuple(doubt.fills), action=action)


def filled_late(kind: str, sentence: str, advice: str = "", symbol: str = "") -> Doubt:
    """A doubt that is mended by filling at the next close, and by no other fill."""
    rule = FillRule("next_close")
    return Doubt(kind, sentence, advice, MENDED, symbol, (), rule, (rule.fill,), Action.NEXT_CLOSE)


def check_trust(trust: Collection[str]) -> None:
    for kind in trust:
        if kind not in (*KINDS, "all"):
            raise SettingsError(f"data.trust takes all, or any of {', '.join(KINDS)}; not {kind!r}.")


def condense(doubts: Iterable[Doubt]) -> list[Doubt]:
    """For display: one doubt of each kind, which names the symbols that have it and quotes the gravest."""
    gravest_first = sorted(doubts, key=lambda doubt: (-EFFECTS.index(doubt.effect), KINDS.index(doubt.kind)))
    condensed = []
    for kind in dict.fromkeys(doubt.kind for doubt in gravest_first):
        alike = [doubt for doubt in gravest_first if doubt.kind == kind]
        first, symbols = alike[0], list(dict.fromkeys(doubt.symbol for doubt in alike))
        sentence = " ".join(doubt.sentence for doubt in alike if doubt.symbol == first.symbol)
        if len(symbols) > 1:
            named = _some(symbols[:_NAMED_SYMBOLS], len(symbols))
            sentence = f"In {len(symbols):,} instruments ({named}). For example, {first.symbol}: {sentence}"
        elif first.symbol:
            sentence = f"{first.symbol}: {sentence}"
        condensed.append(Doubt(kind, sentence, first.advice, first.effect, action=first.action))
    return condensed


def bar_name(bars: Bars, row: int) -> str:
    """Such as `2021-08-02 (bar 2,501)`."""
    timestamp = str(iso_timestamps(bars.time[row : row + 1], bars.utc)[0])
    if bars[:100].bar_seconds > DAILY_SECONDS:
        timestamp = timestamp.partition("T")[0]
    return f"{timestamp} (bar {row + 1:,})"


def bar_names(bars: Bars, rows: Ints) -> str:
    return _some([bar_name(bars, row) for row in rows[:_NAMED_BARS].tolist()], len(rows))


def _some(names: Sequence[str], count: int) -> str:
    return ", ".join(names) + (f" and {count - len(names):,} more" if count > len(names) else "")
