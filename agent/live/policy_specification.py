"""The discrete policy's part of an export's specification: from the seeds' choices to the orders."""

from typing import Any

import numpy as np

from agent import constants as c
from agent.dataset.bars import NS_PER_SECOND, iso_timestamps
from agent.dataset.folds import WARM_UP
from agent.features.built_in import RISK_TERMS
from agent.forecast.policy import ALWAYS, Policy
from agent.isv import slots as s

# Name: type, axes, meaning.
INPUTS = {
    "features": ("float32", ("rows", "features"), "raw features at a close; the graph standardises them"),
    "account": ("float32", ("rows", "seeds", 3), "each seed's own account at that close"),
}
OUTPUTS = {
    "e_dir": ("float32", ("rows", "seeds", 4), "the expected value of each of `directions`"),
    "size_logits": ("float32", ("rows", "seeds", 2, 3), "for short, then long: the logit of each of `sizes`"),
    "direction": ("int64", ("rows", "seeds"), "an index into `directions`, with the Hold floor applied"),
    "size": ("int64", ("rows", "seeds"), "an index into `sizes`; it counts only on short and long"),
    "conviction": ("float32", ("rows", "seeds"), "0 to 1"),
}

ACCOUNT_TERMS = {
    "exposure": "the seed's position value over its equity at this close, before the order",
    "cap": "the cap that its open trade was given as it opened",
    "stop": "its stop's price over this close, less 1",
}
ACCOUNT_INPUTS = {
    "position": "sign(exposure) * size",
    "size": "maximum(floor(4 * abs(exposure) / cap + 0.5), 1) / 4 if exposure else 0",
    "stop_distance": "floor(4 * clip(-sign(exposure) * stop / (stop_loss_vols * vol_proxy), 0, "
    f"{c.MAX_STOP_INPUT}) + 0.5) / 4 if exposure and stop_loss_vols else 0",
}
# The bars on which a seed decides: in the features' notation, with the numbers of its entry in `seats`.
STRIKES = (
    "(seconds - offset_seconds) // span_seconds != "
    "(fillna(lag(seconds, 1), seconds - bar_seconds) - offset_seconds) // span_seconds "
    "if span_seconds else close > 0"
)
SIZING_TERMS = {
    "weight": "equal for each group that has an instrument that counts, and for those within it; 1 for one "
    "alone",
    "breadth": "1 over the sum of the squared weights",
    "bars": "how many bars the instrument had before this one",
}
SIZING = RISK_TERMS | {
    "measured": f"(bars >= {WARM_UP}) & (risk > 0)",
    "full": "measured * target_volatility * risk_level * sqrt(minimum(breadth / risk_breadth, 1)) * weight "
    "/ volatility if target_volatility else max_exposure * weight",
}
# These keep state from bar to bar, so they lie outside the graph.
RULES = {
    "order": "Short and long aim at -sizes[size] * cap and sizes[size] * cap, and flat at 0. Short is flat "
    "if allow_short is 0. Hold trades nothing, but cuts an exposure past drift_limit * cap back to cap. "
    "See `clock` and `fill` for when it orders, and when that fills.",
    "cap": "Fixed as a trade opens. Until kelly_min_trades trades have closed, it is max_exposure * "
    "(kelly_warmup_floor + (1 - kelly_warmup_floor) * conviction). Then it is kelly_fraction * stake / "
    f"vol_proxy, kept between {c.MIN_CAP_SHARE} * max_exposure and max_exposure. The stake is "
    "(gains - losses) / squares, or with kelly_two_outcomes (p - (1 - p) * loss / gain) / loss. There p is "
    "wins / weight, gain is gains / wins, and loss is losses / (weight - wins), but at least "
    f"{c.EPS_PNL}. Each trade counts in "
    "those sums as its profit over equity / (its cap * vol_proxy at its entry), and its weight shrinks by "
    "1 - kelly_alpha with each later trade. A seed starts from its seat's sums, and adds the trades that it "
    "ends after `learns_after`.",
    "cooldown": "An order that would end the cooldown_streak-th losing trade in a row only closes, and the "
    "next cooldown_bars bars are Hold. The loss is judged at that close, less the exit's cost. A stop's "
    "loss counts too. The first cooldown_bars_remaining bars are Hold.",
    "stop": "If stop_loss_vols is above 0, a trade closes once the price is stop_loss_vols * vol_proxy "
    "(at its entry) against its first fill, as a share of that fill.",
    "ensemble": "Each seed keeps an account of its own in each instrument, by the rules above and "
    "`settings`. The rules below, with `portfolio`, make one account's target of theirs. It has its own "
    "stop, by the same rule.",
    "clock": "A seed takes the graph's choice only on bars where `strikes` holds for its seat, and Hold on "
    "the others. If that order cannot fill, it chooses again on each bar until one can.",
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
    "limits": "Last, the orders move as little as keeps them within the limits of `portfolio`.",
}
_NEVER = 1e30  # trades; JSON has no infinity
_RULE_SLOTS = (
    *s.COST_SLOTS,
    *(s.ALLOW_SHORT, s.MAX_EXPOSURE, s.DRIFT_LIMIT, s.STOP_LOSS_VOLS),
    *(s.KELLY_FRACTION, s.KELLY_ALPHA, s.KELLY_MIN_TRADES, s.KELLY_WARMUP_FLOOR, s.KELLY_TWO_OUTCOMES),
    *(s.COOLDOWN_STREAK, s.COOLDOWN_BARS, s.COOLDOWN_BARS_REMAINING),
)


def policy_fields(policy: Policy, utc: bool) -> dict[str, Any]:
    isv = policy.isv[0].clip(max=_NEVER)
    members = [
        {
            "share": member.share,
            "span_seconds": member.schedule.span / NS_PER_SECOND,
            "offset_seconds": member.schedule.offset / NS_PER_SECOND,
            "kelly": member.kelly._asdict(),
        }
        for member in policy.members
    ]
    learns = policy.learns_after != ALWAYS
    return {
        "sizes": list(c.SIZES),
        "account": [{"name": name, "formula": formula} for name, formula in ACCOUNT_INPUTS.items()],
        "account_notation": ACCOUNT_TERMS,
        "settings": {slot.name: float(str(isv[slot.index])) for slot in _RULE_SLOTS},
        "seats": members,
        "strikes": STRIKES,
        "learns_after": str(iso_timestamps(np.array([policy.learns_after]), utc)[0]) if learns else None,
    }
