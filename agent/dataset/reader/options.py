"""The `data` settings: what to take from a file, and answers to what it leaves open."""

import os
from dataclasses import dataclass, field
from typing import Any

from agent.dataset.delays import parse_delay
from agent.errors import SettingsError


def _setting(text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class ReadOptions:
    """Everything is worked out from the data unless it is set here."""

    symbol: str | None = _setting("The one symbol to take from data that holds several.")
    symbols: tuple[str, ...] = _setting("The instruments to take, if not all.", ())
    start: str | None = _setting("The first date or time to keep, in ISO 8601.")
    end: str | None = _setting(
        "The last date or time to keep, in ISO 8601. A plain date keeps that whole day."
    )
    features: tuple[str, ...] = _setting("Columns of your own to add to the built-in features.", ())
    join: tuple[str, ...] = _setting("Side files whose columns data.features may name.", ())
    join_delay: tuple[str, ...] = _setting(
        "For each side file, how long after its timestamp a row is known, such as 45d. Unset, its spacing.",
        (),
    )
    join_as_written: bool = _setting(
        "Let only known_at and the delay say when a side file's row is known, with a date as its midnight.",
        False,
    )
    members: str | None = _setting("A CSV of symbol, start and end: when each instrument may be held.")
    tradable_column: str | None = _setting("A column of true and false: whether it may be held. 0 is none.")
    adjusted: str = _setting("What the prices already allow for: auto, none, splits or all.", "auto")
    symbol_column: str | None = _setting("The column that says whose each row is, by name or number from 1.")
    time_column: str | None = _setting(
        "The timestamps' column, by name or number from 1. Join two as Date+Time."
    )
    open_column: str | None = _setting("The open's column, by name or number from 1.")
    high_column: str | None = _setting("The high's column, by name or number from 1.")
    low_column: str | None = _setting("The low's column, by name or number from 1.")
    close_column: str | None = _setting("The close's column, by name or number from 1.")
    volume_column: str | None = _setting("The volume's column, by name or number from 1.")
    price_column: str | None = _setting("The column of the close as traded, beside an adjusted series.")
    day_first: bool | None = _setting("Whether 01/02/2024 is 1 February (true) or 2 January (false).")
    time_format: str | None = _setting("A strptime format for timestamps that are not recognised.")
    timezone: str | None = _setting("The zone of timestamps that carry none, such as America/New_York.")
    decimal: str | None = _setting("The decimal mark, point or comma, where 1,234 could be either.")
    encoding: str | None = _setting("A text file's encoding, such as cp1251, if the guess is wrong.")
    sheet: str | None = _setting("The sheet to take from a workbook that holds several.")
    trust: tuple[str, ...] = _setting(
        "Kinds of doubt about the data to waive, with their remedies; or all.", ()
    )

    @property
    def columns(self) -> tuple[str, ...]:
        """The user's columns that are read."""
        return self.features

    @property
    def chosen(self) -> tuple[str, ...]:
        """The symbols asked for; none is all. In capitals, ALL is a company."""
        return (self.symbol,) if self.symbol else () if self.symbols == ("all",) else self.symbols

    def __post_init__(self) -> None:
        if self.symbol and self.symbols not in ((), ("all",), ("None",), (self.symbol,)):
            raise SettingsError("Set data.symbol or data.symbols, not both.")
        if self.adjusted not in ("auto", "none", "splits", "all"):
            raise SettingsError(f"data.adjusted must be auto, none, splits or all, not {self.adjusted!r}.")
        if self.trust:
            from agent.dataset.doubts import check_trust  # here, so that help does not load pandas

            check_trust(self.trust)
        if self.join and len(self.join_delay) not in (0, len(self.join)):
            raise SettingsError(
                f"data.join_delay needs one delay for each file of data.join ({len(self.join)}), not "
                f"{len(self.join_delay)}. Write auto for a file's own spacing."
            )
        for delay in self.join_delay:
            parse_delay(delay)
        # In full, so that a run finds its side files from any folder.
        object.__setattr__(self, "join", tuple(os.path.abspath(os.path.expanduser(p)) for p in self.join))
        if self.members:
            object.__setattr__(self, "members", os.path.abspath(os.path.expanduser(self.members)))
        if self.decimal not in (None, "point", "comma", ".", ","):
            raise SettingsError(f"data.decimal must be point or comma, not {self.decimal!r}.")
        try:
            b"a".decode(self.encoding or "utf-8", "replace")
        except (LookupError, ValueError):
            raise SettingsError(
                f"data.encoding: there is no encoding {self.encoding!r}. Give one like cp1251 or shift_jis."
            ) from None
        if len(set(self.features)) < len(self.features):
            raise SettingsError("data.features names a column twice.")
