"""Prices by their values: the high and low contain the rest, and a bar opens near the last close."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from agent.dataset.bars import PRICES, Floats, Ints
from agent.dataset.reader.numbers import evident_mark, to_floats
from agent.dataset.reader.table import Column, Log
from agent.dataset.reader.zones import NO_TIME
from agent.errors import DataError

_ROWS = 4000
_MAX_COLUMNS = 12
_CONTAINED = 0.9  # the share of bars whose high and low must contain the other two
_WIDEST = 1.05  # of an ask over its bid
_CLEAR = 3.0  # standard errors by which the open must be the nearer to the previous close


def numeric_columns(columns: list[Column]) -> list[Column]:
    """The first few columns that hold mostly positive numbers."""
    found = []
    for column in columns[: 4 * _MAX_COLUMNS]:
        sample = column.sample(400)
        values = to_floats(sample, evident_mark([sample]) or ".")
        if 2 * (values > 0).sum() > len(values) - sample.values.null_count:
            found.append(column)
    return found[:_MAX_COLUMNS]


def _head(columns: list[Column]) -> dict[Column, Floats]:
    heads = [replace(column, values=column.values.slice(0, _ROWS)) for column in columns]
    mark = evident_mark(heads) or "."
    return {c: to_floats(head, evident_mark([head]) or mark) for c, head in zip(columns, heads, strict=True)}


def opening_evidence(first: Floats, second: Floats) -> float:
    """Positive if `first` is the open and `second` the close, negative if the reverse, in standard errors.

    Both are log prices in time order. The step from a close to the next open tends to be shorter than the one
    from an open to the next close, which takes in two bars. Each pair of bars has one vote, from -1 to 1.
    """
    short, long = np.abs(first[1:] - second[:-1]), np.abs(second[1:] - first[:-1])
    votes = (long - short) / np.maximum(long + short, 1e-12)
    return float(votes.sum() / max(float(np.linalg.norm(votes)), 1e-12))


def infer_prices(
    columns: list[Column], known: dict[str, Column], time: Ints, name: str, log: Log
) -> dict[str, Column]:
    """The open, high, low and close among `columns`, in agreement with `known`; or nothing."""
    time = time[:_ROWS]
    rows = np.flatnonzero(time != NO_TIME)
    rows = rows[np.argsort(time[rows], kind="stable")]
    logs = {c: np.log(np.where(v > 0, v, np.nan))[rows] for c, v in _head(columns).items()}
    fits = []
    for four in combinations(columns, len(PRICES)):
        prices = np.array([logs[column] for column in four])
        prices = prices[:, ~np.isnan(prices).any(0)]
        if set(known.values()) <= set(four) and prices.size and (fit := _fit(four, prices, known)):
            fits.append(fit)
    if not fits:
        return {}
    _, roles, evidence = min(fits, key=lambda fit: fit[0])
    ends_known = "open" in known or "close" in known
    usual = [roles[role].number for role in PRICES] == sorted(column.number for column in roles.values())
    if evidence >= _CLEAR or np.isnan(evidence) or (evidence >= 0 and (usual or ends_known)):
        return roles
    doubt = (
        f"{name}: the values do not show which of {roles['open'].label} and {roles['close'].label} is the "
        "open and which the close."
    )
    if not usual or evidence < -_CLEAR / 2:
        raise DataError(f"{doubt} Set --data.open_column and --data.close_column.")
    log.warn(f"{doubt} The first was taken as the open; --data.open_column and --data.close_column decide.")
    return roles


def _fit(
    four: tuple[Column, ...], prices: Floats, known: dict[str, Column]
) -> tuple[tuple[float, ...], dict[str, Column], float] | None:
    """How badly these columns serve as a bar, their roles, and the evidence for the open (NaN if moot)."""
    means = prices.mean(1)
    # Where prices are equal, the usual order decides.
    high = max((1, 0, 2, 3), key=lambda k: means[k])
    low = min((k for k in (2, 3, 1, 0) if k != high), key=lambda k: means[k])
    first, second = (k for k in range(4) if k not in (high, low))
    contained = (prices[high] >= prices.max(0) - 1e-6) & (prices[low] <= prices.min(0) + 1e-6)
    spread = float(np.median(prices[high] - prices[low]))
    if contained.mean() < _CONTAINED or spread > np.log(2):
        return None
    evidence = opening_evidence(prices[first], prices[second])
    backwards = evidence < (-_CLEAR if (first, high, low) == (0, 1, 2) else 0)
    if known.get("open", known.get("close")):
        backwards = known.get("open") is four[second] or known.get("close") is four[first]
    if backwards:
        first, second, evidence = second, first, -evidence
    roles = dict(zip(PRICES, (four[k] for k in (first, high, low, second)), strict=True))
    if any(roles[role] is not column for role, column in known.items()):
        return None
    if ("open" in known and "close" in known) or (prices[first] == prices[second]).all():
        evidence = np.nan
    elif known and evidence <= 0:
        return None
    step = float(np.abs(prices[first, 1:] - prices[second, :-1]).sum()) / prices.shape[1]
    scattered = four[-1].number - four[0].number > 3
    return (scattered, step if prices.shape[1] > 20 else 0.0, spread, four[0].number), roles, evidence


def infer_quotes(columns: list[Column]) -> dict[str, list[Column]]:
    """Each price's bid and ask, in a file with no header as LEAN writes it: a bar and a size, twice."""
    if len(columns) != 2 * len(PRICES) + 2 or any(column.name for column in columns):
        return {}
    bid, ask = np.array(list(_head(columns).values())).reshape(2, 5, -1)[:, :4]
    bars = [(side[1] >= side.max(0)) & (side[2] <= side.min(0)) for side in (bid, ask)]
    near = (bid[3] <= ask[3]) & (ask[3] / _WIDEST < bid[3])
    if (bars[0] & bars[1] & near).mean() < _CONTAINED:
        return {}
    return {role: [columns[k], columns[k + 5]] for k, role in enumerate(PRICES)}


def infer_volume(columns: list[Column], prices: list[Column]) -> Column | None:
    """The first column after the prices, or else the last before them, that behaves like a volume."""
    last = max(column.number for column in prices)
    others = [column for column in columns if column not in prices]
    ordered = [c for c in others if c.number > last][:3] + [c for c in others if c.number < last][::-1][:2]
    values = _head([prices[-1], *ordered])
    priced = values[prices[-1]] > 0
    for column in ordered:
        both = priced & ~np.isnan(values[column])
        volume, price = values[column][both], values[prices[-1]][both]
        if 2 * len(volume) > priced.sum() and _is_volume(volume, price, column.number > last):
            return column
    return None


def _is_volume(values: Floats, price: Floats, after_prices: bool) -> bool:
    """An adjusted close or an average price keeps step with the price, and a row number counts evenly."""
    if (values < 0).any():
        return False
    if len(values) < 3 or np.ptp(values) == 0:
        return after_prices
    if (values > 0).all():
        ratio = np.log(values) - np.log(price)
        adjusted = np.median(np.abs(np.diff(ratio))) < 0.3 * np.median(np.abs(np.diff(np.log(price))))
        if adjusted or np.quantile(np.abs(ratio), 0.9) < 0.1:
            return False
    return after_prices or bool(np.ptp(np.diff(values)) > 0)
