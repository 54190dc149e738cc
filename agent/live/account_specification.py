"""The part of an export's specification that leads from the seeds' orders to one account's."""

import math
from typing import Any

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, iso_stamps
from agent.dataset.execution import SETTLING, max_silence
from agent.dataset.fills import LIMIT_ROUNDING, LIMIT_TOLERANCE, MINUTES, FillRule
from agent.dataset.folds import WARM_UP
from agent.dataset.terms import terms_to_json
from agent.features.built_in import FEATURES, RISK_TERMS, TRADED_SHARES
from agent.study.model import StoredModel

TERMS = {"seconds": "epoch_day * 86400 + day_nanoseconds / 1e9"}  # beside the features' own
_ALWAYS, _NEVER = "close > 0", "close < 0"
# The bars on which a seed decides: in the features' notation, with the numbers of its entry in `seats`.
STRIKES = (
    "(seconds - offset_seconds) // span_seconds != "
    "(fillna(lag(seconds, 1), seconds - bar_seconds) - offset_seconds) // span_seconds "
    f"if span_seconds else {_ALWAYS}"
)
SIZING_TERMS = {
    "weight": "equal for each group that has an instrument that counts, and for those within it; 1 for one "
    "alone",
    "breadth": "1 over the sum of the squared weights",
    "bars": "how many bars the instrument had before this one",
}
# Over an instrument's whole columns, in the features' notation. They never wait a bar, as features may.
SIZING_COLUMNS = TRADED_SHARES | {name: FEATURES[name] for name in ("vol_proxy", "vol_ratio")}
SIZING = RISK_TERMS | {
    "measured": f"(bars >= {WARM_UP}) & (risk > 0)",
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
    "been silent for more than `gone_after_seconds`. Under market.hold_through_halts, a holding in a silent "
    "one stays until its next bar.",
}


def account_specification(model: StoredModel) -> dict[str, Any]:
    """The fields of `policy.json` on the ensemble, the fills and the account. A limit of None is no limit."""
    constraints, terms = vars(model.strategy.constraints), terms_to_json(model.terms)
    settings = {
        name: None if value in (math.inf, -math.inf) else value for name, value in constraints.items()
    }
    settings |= {"risk_level": model.scale.level, "risk_breadth": model.scale.breadth}
    settings |= {"flat_at": model.config.account.flat_at, "timezone": model.config.data.timezone}
    settings["gone_after_seconds"] = max_silence(model.execution.bar_ns) / NS_PER_SECOND
    members = [
        {
            "share": member.share,
            "span_seconds": member.schedule.span / NS_PER_SECOND,
            "offset_seconds": member.schedule.offset / NS_PER_SECOND,
            "kelly": member.kelly._asdict(),
        }
        for member in model.members
    ]
    last = str(iso_stamps(np.array([model.last_time]), model.utc)[0])
    return {
        "seats": members,
        "strikes": STRIKES,
        "learns_after": last if model.config.train.learn_to_end else None,
        "instruments": {
            symbol: _fill(rule) | {"terms": terms.get(symbol, {})} for symbol, rule in model.fills.items()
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
    same = [f"({name} == lag({name}, 1))" for name in ("open", "high", "low", "close")]
    price, minutes = ("open", rule.wide_opens) if rule.fill == "next_open" else ("close", rule.wide_closes)
    barred = [
        *["high == low"] * rule.one_price,
        *["close == lag(close, 1)"] * rule.same_close,
        *["volume <= 0"] * rule.zero_volume,
        *[" & ".join([*same, "(high > low)"])] * rule.repeats,
        *[f"isin(seconds // 60 % {MINUTES}, {list(minutes)})"] * bool(minutes),
        *(f"abs(({price} / lag(close, 1) - 1) / {limit} - 1) < {LIMIT_TOLERANCE}" for limit in rule.limits),
        *[f"abs({price} / lag(close, 1) - 1) >= {rule.price_limit - LIMIT_ROUNDING}"]
        * bool(rule.price_limit),
    ]
    wickless = "(high <= maximum(open, close)) & (low >= minimum(open, close))"
    return {
        "fill": rule.fill,
        "no_fill": " | ".join(f"({part})" for part in barred) or _NEVER,
        "no_range": wickless if rule.wickless else _NEVER,
    }
