"""The part of an export's specification that leads from the seeds' orders to one account's."""

import math
from typing import Any

import numpy as np

from agent.account.desk import RISK_DAYS
from agent.account.team import ALWAYS
from agent.dataset.bars import NS_PER_SECOND, iso_stamps
from agent.dataset.cross import SETTLING, gone_after
from agent.dataset.features import MIN_VOL, TRADED
from agent.dataset.fills import LIMIT_TOLERANCE, MINUTES, FillRule
from agent.dataset.folds import WARM_UP
from agent.dataset.terms import terms_to_json
from agent.study.model import Model

# Over whole columns, in the features' notation, with a seat's own numbers.
STRIKES = (
    "(seconds - offset_seconds) // span_seconds != "
    "(lag(seconds, seconds[0] - bar_seconds) - offset_seconds) // span_seconds if span_seconds else one > 0"
)
SIZING_TERMS = {
    "weight": "equal for each group that has an instrument that counts, and for those within it; 1 for one "
    "alone",
    "breadth": "1 over the sum of the squared weights",
    "bars": "how many bars the instrument had before this one",
}
# Over an instrument's whole columns, in the features' notation: the share of bars that had a trade.
SIZING_COLUMNS = {
    name: f"ratio(ema(one * ((high > low) | (close != lag(close, 0))), {span}), ema(one, {span}))"
    for name, span in TRADED.items()
}
SIZING = {
    "slowness": f"clip(log({RISK_DAYS} * 86400 / (64 * bar_seconds)) / log(16), 0, 1)",
    "traded_share": "maximum(fast_traded, 1e-300)**(1 - slowness) * maximum(slow_traded, 1e-300)**slowness",
    "volatility": "vol_proxy * exp(-slowness * vol_ratio) / sqrt(traded_share)",
    "measured": f"(bars >= {WARM_UP}) & (minimum(vol_proxy, volatility) > {2 * MIN_VOL})",
    "full": "measured * target_volatility * risk_level * sqrt(minimum(breadth / risk_breadth, 1)) * weight "
    "/ volatility if target_volatility else max_exposure * weight",
}
RULES = {
    "clock": "A seed takes the graph's choice only on bars where `strikes` holds for its seat, and Hold on "
    "the others. If that order cannot fill, it chooses again on each bar until one can.",
    "fill": "An order fills at the next open, the next close or the deciding close, as the instrument's "
    "`fill` says, and not on a bar where its `no_fill` holds. Where `no_range` holds, a stop fills at the "
    "close.",
    "view": "With `by_risk`, a seed's view is its target as it last ordered it, and the seats' shares stay "
    "fixed. Otherwise it is its target over max_exposure, and its share grows with its equity after "
    "`learns_after`. With `netting` the views, weighted by the shares, are one account's; without it each is "
    "that of an account with its seat's share of the capital.",
    "size": "The exposure wanted is the view times `full`. With `neutral`, each view is first taken less "
    "the mean of its group's, and halved. If the sizes add to more than max_leverage, all shrink together. "
    "With a `capital`, each is rounded to the nearest lot that is no more than `full`.",
    "send": "After a change of view, an order is sent if it is min_order * full or more, or closes the "
    "position. Otherwise only under a volatility target, if it is rebalance_band * full or more. One that "
    "brings a position back from past drift_limit * full, or the account from past max_leverage, is always "
    "sent.",
    "flat": "The seeds and the account are flat from `flat_at` to the day's end. An instrument of a "
    f"universe is flat, and does not count, until it has had more than {SETTLING} bars, and while it has "
    "been silent for more than `gone_after_seconds`.",
}


def account_specification(model: Model) -> dict[str, Any]:
    """The fields of `policy.json` on the ladder, the fills and the account. A limit of None is no limit."""
    rules, venue, terms = model.rules, model.venue, terms_to_json(model.venue.terms)
    settings = {name: None if value == math.inf else value for name, value in vars(rules).items()}
    del settings["costs"]
    settings |= {"by_risk": rules.by_risk, "risk_level": model.risk.level, "risk_breadth": model.risk.breadth}
    settings |= {"flat_at": model.config.account.flat_at, "timezone": model.config.data.timezone}
    settings["gone_after_seconds"] = gone_after(round(model.bar_seconds * NS_PER_SECOND)) / NS_PER_SECOND
    seats = [
        {
            "share": share,
            "span_seconds": clock.span / NS_PER_SECOND,
            "offset_seconds": clock.offset / NS_PER_SECOND,
            "kelly": kelly._asdict(),
        }
        for share, clock, kelly in model.seats
    ]
    last = str(iso_stamps(np.array([model.last_time]), model.utc)[0])
    return {
        "seats": seats,
        "strikes": STRIKES,
        "learns_after": None if model.seen_until == ALWAYS else last,
        "instruments": {
            symbol: _fill(rule) | {"terms": terms.get(symbol, {})} for symbol, rule in venue.fills.items()
        },
        "portfolio": {
            "settings": settings,
            "notation": SIZING_TERMS,
            "columns": SIZING_COLUMNS,
            "sizing": SIZING,
        },
    }


def _fill(rule: FillRule) -> dict[str, str]:
    """The rule as formulas, in the features' notation."""
    same = [f"({name} == lag({name}, 0))" for name in ("open", "high", "low", "close")]
    price, minutes = ("open", rule.wide_opens) if rule.fill == "next_open" else ("close", rule.wide_closes)
    barred = [
        *["high == low"] * rule.one_price,
        *["close == lag(close, 0)"] * rule.same_close,
        *["volume <= 0"] * rule.zero_volume,
        *[" & ".join([*same, "(high > low)"])] * rule.repeats,
        *[f"isin(seconds // 60 % {MINUTES}, {list(minutes)})"] * bool(minutes),
        *(
            f"(seen > 0) & (abs(({price} / lag(close, close[0]) - 1) / {limit} - 1) < {LIMIT_TOLERANCE})"
            for limit in rule.limits
        ),
    ]
    wickless = "(high <= maximum(open, close)) & (low >= minimum(open, close))"
    return {
        "fill": rule.fill,
        "no_fill": " | ".join(f"({part})" for part in barred) or "one < 0",
        "no_range": wickless if rule.wickless else "one < 0",
    }
