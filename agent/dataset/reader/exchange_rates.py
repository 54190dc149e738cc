"""The file of `market.fx`: what one unit of each currency is worth in the account's."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Ints, iso_timestamps
from agent.dataset.joins import BarTimes
from agent.dataset.reader import read_universe
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.side import read_releases
from agent.dataset.reader.table import listed
from agent.dataset.reader.zones import NO_TIME
from agent.dataset.terms import in_whole_units
from agent.errors import DataError

_STRONG = {"USD", "EUR", "GBP", "CHF", "CAD", "AUD"}
_WEAK = {
    "JPY",
    "KRW",
    "INR",
    "CNY",
    "CNH",
    "HKD",
    "TWD",
    "SEK",
    "NOK",
    "DKK",
    "MXN",
    "ZAR",
    "HUF",
    "IDR",
    "THB",
}
_STALE = 14 * DAY


class _Leg(NamedTuple):
    """A series of rates, to multiply by if `power` is 1, and to divide by if it is -1.

    known: when each came out, or `NO_TIME` if the file does not say.
    """

    time: Ints
    known: Ints
    rates: Floats
    power: int = 1


@dataclass(frozen=True, eq=False)
class ExchangeRates:
    """series: by name. The file is read as closing prices are, in any layout."""

    name: str
    account: str
    series: dict[str, _Leg]

    @classmethod
    def read(cls, path: str | None, account: str, options: ReadOptions, utc: bool) -> "ExchangeRates":
        """utc: whether the bars' timestamps have a zone."""
        if path is None:
            return cls("", account.upper(), {})
        try:
            found = read_universe(path, ReadOptions(day_first=options.day_first, timezone=options.timezone))
            for symbol, problem in found.left_out.items():
                raise DataError(f"{symbol}: {problem}")
            releases = read_releases(path, options)
        except DataError as error:
            raise DataError(f"The exchange rates (--market.fx) cannot be read. {error}") from None
        series = {}
        for one in found.readings:
            time, known = one.bars.time, np.full(len(one.bars), NO_TIME)
            for file in releases:
                _, own, rows = np.intersect1d(one.origins, file.origins, return_indices=True)
                known[own] = BarTimes(time, utc, options.timezone).releases(file, rows)
            series[one.bars.symbol or f"{one.columns['close']} {found.stem}"] = _Leg(
                time, known, one.bars.close
            )
        return cls(path, account.upper(), series)

    def of(self, currency: str, time: Ints, bar_ns: int) -> Floats:
        """The rate for each bar: the latest whose own period has ended when the bar does.

        If the file says when it came out, it must also be known by the bar's timestamp, as in any side file.
        """
        code, scale = in_whole_units(currency)
        rates = np.full(len(time), scale)
        for quote in () if code == self.account else self._route(code):
            spacing = int(np.median(np.diff(quote.time))) if len(quote.time) > 1 else 0
            spacing = min(spacing, DAY)  # a weekly or monthly rate is that of its date
            own = quote.time // DAY * DAY if spacing == DAY <= bar_ns else quote.time
            end = time // DAY * DAY + DAY if bar_ns >= DAY else time + min(bar_ns, spacing)
            first_bar = np.maximum(end.searchsorted(own + spacing), time.searchsorted(quote.known))
            first_bar = np.minimum.accumulate(first_bar[::-1])[::-1]  # a late rate replaces no newer one
            rows = first_bar.searchsorted(np.arange(len(time)), "right") - 1
            slack, since = max(_STALE, 2 * np.diff(own).max(initial=0)), np.maximum(own, quote.known).min()
            if len(own) > 1 and (time[0] < since - slack or time[-1] > own[-1] + slack):
                first, last, start, end = iso_timestamps(np.array([since, own[-1], *time[[0, -1]]]), False)
                raise DataError(
                    f"{self.name} (--market.fx) has rates for {code} from {first} to {last}, and the prices "
                    f"run from {start} to {end}. Extend the rates, or set --data.start or --data.end."
                )
            rates *= quote.rates[np.maximum(rows, 0)] ** quote.power
        return rates

    def _route(self, code: str) -> list[_Leg]:
        """The rates to multiply, or to divide by: a pair with the account's currency, or two with a third."""
        if not self.series:
            raise DataError(f"Prices in {code} need exchange rates into {self.account}. Set --market.fx.")
        own, home = self._legs(code), self._legs(self.account)
        if self.account in own:
            return [own[self.account]]
        for third in sorted(own.keys() & home.keys()):
            return [own[third], home[third]._replace(power=-home[third].power)]
        if "" not in own:
            raise DataError(
                f"{self.name} (--market.fx) has no rate between {code} and {self.account}. Name its column "
                f"{code}{self.account} or {self.account}{code}. It has {listed(self.series)}."
            )
        rate, pair = own[""].rates[-1], {code, self.account}
        if pair & _WEAK and pair & _STRONG and (rate > 1) == (code in _WEAK):
            raise DataError(
                f"{self.name} (--market.fx) says that 1 {code} is worth {rate:g} {self.account}. If the rate "
                f"is the other way up, name it {self.account}{code}."
            )
        return [own[""]]

    def _legs(self, code: str) -> dict[str, _Leg]:
        """The series that price this currency, by the other one. That is empty for a name such as `EUR`."""
        legs, code = {}, re.escape(code)
        for name, leg in self.series.items():
            text = re.sub(r"(?<=[A-Z]{3})[-/_.](?=(?!RATE)[A-Z]{3,4}\b)", "", name.upper())
            if match := re.search(
                rf"(?<![A-Z])(?:{code}([A-Z]{{3,4}}|)|([A-Z]{{3,4}}){code})(?![A-Z])", text
            ):
                legs[match[1] or match[2] or ""] = leg._replace(power=-1 if match[2] else 1)
        return legs
