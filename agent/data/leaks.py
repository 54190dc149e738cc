"""Warns of a user's feature that knows the future.

No honest feature has a rank correlation near 0.5 with a return that is still to come, once the returns
already seen are allowed for. This finds a column that is shifted the wrong way, a label or a centred
average. It cannot find a faint leak, such as a figure that was revised later.
"""

from collections.abc import Iterator

import numpy as np

from agent.data.bars import Bars, Floats

MIN_BARS = 30
MAX_BARS = 20_000  # the latest ones: a leak this strong needs no more
MAX_LEAD = 256
# Past returns are allowed for: a price that bounces between bid and ask foretells its own next move, and
# half of a centred average is the past. These many count singly, and then their sums over each horizon.
PAST_RETURNS = 3
ONE_RETURN = 0.5
# A lasting honest signal correlates more with the sum of many returns than with one, so this bar is higher.
MANY_RETURNS = 0.8
HORIZONS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 24, 30, 48, 60, 100)
STANDARD_ERRORS = 5.0


def leak_warnings(bars: Bars) -> list[str]:
    """One warning for each of `bars.extra` that looks as though it leaks."""
    if not bars.extra or len(bars) < MIN_BARS:
        return []
    bars = bars[-MAX_BARS:]
    future = _Future(np.log(bars.close))
    warnings = []
    for name, values in bars.extra.items():
        findings = [finding for view in _views(values, bars.close) for finding in future.known_to(view)]
        if findings:
            correlation, what = max(findings, key=lambda finding: round(abs(finding[0]), 2))
            warnings.append(
                f"The feature {name!r} looks as though it leaks the future: it has a rank correlation of "
                f"{correlation:+.2f} with {what}. A feature may use only what is known at its bar's "
                "close; if this one uses more, every result is false."
            )
    return warnings


def _views(values: Floats, close: Floats) -> Iterator[Floats]:
    """The column, its changes, and its ratio to the close: a future price shows only in the last two."""
    yield values
    yield np.diff(values, prepend=values[0])
    yield values / close


class _Future:
    """The returns after each bar, ranked."""

    def __init__(self, log_close: Floats) -> None:
        self._bars = len(log_close)
        self._returns = _ranks(np.diff(log_close, prepend=log_close[0]))
        self._spectrum = np.fft.rfft(self._returns, 2 * self._bars)
        horizons = [h for h in HORIZONS if self._bars >= MIN_BARS * h]
        past = [np.pad(self._returns, (lag, 0))[: self._bars] for lag in range(PAST_RETURNS)]
        past += [_ranks(log_close - np.pad(log_close[:-h], (h, 0), "edge")) for h in horizons]
        self._past = np.array(past).T
        self._fit = np.linalg.pinv(self._past)
        self._sums = {h: _ranks(log_close[h:] - log_close[:-h]) for h in horizons}

    def known_to(self, values: Floats) -> Iterator[tuple[float, str]]:
        """The suspect correlations of `values`, and what each is with."""
        ranks = _ranks(values)
        news = ranks - self._past @ (self._fit @ ranks)
        if news @ news < 0.01:  # constant, or nothing but past returns
            return
        leads = min(MAX_LEAD, self._bars // 4)
        ahead = np.fft.irfft(np.fft.rfft(_unit(news), 2 * self._bars).conj() * self._spectrum)[1 : leads + 1]
        lead = int(np.abs(ahead).argmax())
        if abs(ahead[lead]) > max(ONE_RETURN, min(STANDARD_ERRORS / self._bars**0.5, 0.85)):
            yield float(ahead[lead]), f"the return {lead + 1} bars ahead" if lead else "the next bar's return"
        for horizon, total in self._sums.items():
            if abs(correlation := float(_unit(news[:-horizon]) @ total)) > MANY_RETURNS:
                yield correlation, f"the return over the next {horizon} bars"


def _ranks(values: Floats) -> Floats:
    """Ranks, with ties sharing theirs, centred and of length 1."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return _unit((np.cumsum(counts) - counts / 2)[index])


def _unit(values: Floats) -> Floats:
    centred = values - values.mean()
    return centred / max(float(np.linalg.norm(centred)), 1e-12)
