"""What a doubt is, and the words that all of them share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agent.dataset.bars import Bars, Ints, iso_stamps
from agent.dataset.fills import FILLS, FillRule
from agent.errors import SettingsError

KINDS = (
    *("leak", "heikin_ashi", "renko", "interpolated", "backfilled", "smoothed", "wild_price"),
    *("closes_only", "bounce", "averaged", "no_trade", "limit_lock", "wide_spread"),
)
# What a doubt does to the verdict: nothing, blocks it if the profit rests on the doubt's rows, or blocks it.
MENDED, ROWS, BLOCKS = EFFECTS = ("mended", "rows", "blocks")
NO_VERDICT = "No way of filling orders mends that, so the run cannot find an edge."
NEXT_CLOSE = "Orders fill at the next close."
DAILY_SECONDS = 80_000  # bars this far apart, or more, go by their dates
_NAMED_BARS, _NAMED_SYMBOLS = 3, 8


@dataclass(frozen=True)
class Doubt:
    """sentence: what was seen, and where. remedy: what is done about it, and what the user can do.

    rows: the bars in doubt, from 0, where the effect is `ROWS`.
    rule: what it asks of the fill rule. fills: those under which that mends it.
    """

    kind: str
    sentence: str
    remedy: str
    effect: str
    symbol: str = ""
    rows: tuple[int, ...] = ()
    rule: FillRule = FillRule()  # noqa: RUF009 (it is frozen)
    fills: tuple[str, ...] = FILLS

    def public(self) -> dict[str, str]:
        """What `summary.json` and `inspect --json` list."""
        return {"kind": self.kind, "sentence": self.sentence, "remedy": self.remedy}

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "rows": list(self.rows), "rule": self.rule.to_json(), "fills": list(self.fills)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Doubt":
        doubt = cls(**stored)
        rule = FillRule.from_json(stored["rule"])
        return replace(doubt, rows=tuple(doubt.rows), rule=rule, fills=tuple(doubt.fills))


def filled_late(kind: str, sentence: str, advice: str = "", symbol: str = "") -> Doubt:
    """A doubt that is mended by filling at the next close, and by no other fill."""
    remedy, rule = f"{NEXT_CLOSE} {advice}".strip(), FillRule("next_close")
    return Doubt(kind, sentence, remedy, MENDED, symbol, rule=rule, fills=(rule.fill,))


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
            sentence = f"In {len(symbols):,} instruments ({named}). {first.symbol}, for one: {sentence}"
        elif first.symbol:
            sentence = f"{first.symbol}: {sentence}"
        condensed.append(Doubt(kind, sentence, first.remedy, first.effect))
    return condensed


def bar_name(bars: Bars, row: int) -> str:
    """Such as `2021-08-02 (bar 2,501)`."""
    stamp = str(iso_stamps(bars.time[row : row + 1], bars.utc)[0])
    if bars[:100].bar_seconds > DAILY_SECONDS:
        stamp = stamp.partition("T")[0]
    return f"{stamp} (bar {row + 1:,})"


def bar_names(bars: Bars, rows: Ints) -> str:
    return _some([bar_name(bars, row) for row in rows[:_NAMED_BARS].tolist()], len(rows))


def bar_count(count: int) -> str:
    return f"{count:,} bar{'' if count == 1 else 's'}"


def _some(names: Sequence[str], count: int) -> str:
    return ", ".join(names) + (f" and {count - len(names):,} more" if count > len(names) else "")
