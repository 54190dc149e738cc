"""Opens what earlier releases stored. This package is the one place that knows old formats.

Settings, slots, models and checkpoints are here. Its modules take the other kinds of file.

Stored files list their slots and features by name, so a new slot or feature needs nothing here, unless its
default changes behaviour: then `BEFORE_IT_EXISTED` takes the value that keeps the old one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.config import Config
from agent.errors import RunError
from agent.io.storage import Arrays
from agent.isv.slots import RETIRED, SLOTS

BEFORE_IT_EXISTED: dict[str, Any] = {
    "data.adjusted": "all",
    "data.join_as_written": True,
    "data.tradable_column": "0",
    "market.spread_column": None,
    "market.funding_at_open": False,
    "market.hold_through_halts": False,
    "market.default_lot": 1,
    "isv.interval": 1,
    "isv.snapshot_margin": 1,
    "train.learn_to_end": False,
    "train.tries": None,
    "market.fill": "next_open",
    "account.netting": False,
    "account.min_order": 0,
    "market.impact": 0,
    "account.max_participation": 0,
    "account.max_weight": 0,
    "data.trust": ("all",),
    "model.kind": "policy",
    "isv.ladder_sparsity": 1,
    "isv.ranked_features_from": 0,
    "isv.residual_returns_from": 0,
    "isv.kelly_two_outcomes": 1,
}

# Format 1 listed neither its slots, here in the order of its histories, nor, outside a model, its features.
_FORMAT_1_SLOTS = """
fee_bps:0 slippage_bps:1 carry_long:2 carry_short:3 allow_short:10 max_exposure:11 drift_limit:12
stop_loss_vols:13 kelly_fraction:14 kelly_alpha:15 kelly_min_trades:16 kelly_warmup_floor:17
advantage_weight:300 advantage_mean:301 advantage_var:302 td_weight:303 td_mean:304 td_var:305 td_m3:306
td_m4:307 td_kurtosis:308 share_short:320 share_hold:321 share_long:322 share_flat:323 position_changes:324
mean_net:325 q_spread:326 q_gap:327 mean_conviction:328 mean_magnitude_conviction:329 clipped_high:330
clipped_low:331 hold_clipped_high:332 hold_clipped_low:333 abs_micro:334 abs_opp_cost:335 abs_market:336
target_gap:340 edge_mass:341 critic_loss:342 actor_kl:343 largest_ratio:344 advantage_abs:345 critic_lr:400
actor_lr:401 gamma:402 gae_lambda:403 adam_beta1:404 adam_beta2:405 weight_decay:406 input_sparsity:407
mean_loss_weight:408 size_prior_weight:409 value_loss_weight:410 priority_floor:411 lane_bars:412 lr_end:413
lr_factor:414 temperature_start:420 temperature_end:421 cooling_share:422 temperature:423
hold_floor_gain:426 hold_floor_steepness:427 hold_floor_threshold:428 q_scale:429 cooldown_streak:433
cooldown_bars:434 cooldown_bars_remaining:435 ppo_clip:440 target_tau:441 rollout_steps:442 reward_scale:443
ppo_ratio_clamp:444 per_alpha:445 shaping_scale:446 kl_target:447 gap_target:448 advantage_noise_target:449
per_alpha_calm:450 per_alpha_wild:451 kurt_halfway:452 edge_mass_target:453 ratio_headroom:454
clipped_target:455 shaping_target:456 controller_blend:457 signal_alpha:458 pin_ppo_clip:459
pin_target_tau:460 pin_rollout_steps:461 pin_per_alpha:462 pin_reward_scale:463 pin_ppo_ratio_clamp:464
pin_shaping_scale:465 pin_q_scale:466 schulman_tolerance:468 schulman_adjust_rate:469 stream_alpha:470
kurt_gaussian:471 kurt_noise_floor:472 tau_bootstrap:473 eps_bootstrap:474 rollout_bootstrap:475
reward_scale_bootstrap:476 ppo_ratio_clamp_bootstrap:477 lump_sum_rate:480 reward_pos_cap:481
reward_neg_cap:482 hold_reward_pos_cap:483 hold_reward_neg_cap:484 pin_reward_caps:485
pin_hold_reward_caps:486
"""
_FORMAT_1_FEATURES = """
trend_1 trend_1.5 trend_2 trend_3 trend_4 trend_6 trend_9 trend_13 trend_19 vol_proxy trend_28 trend_40
trend_58 trend_84 trend_120 trend_175 trend_250 trend_360 trend_512 vol_ratio burst previous_return gap
range close_in_range volume_surprise day_sin day_cos weekday
"""
_ROWS, _HISTORIES = ("isv", "best_isv"), ("history", "history.isv")


def slot_table() -> dict[str, int]:
    """What a file that holds ISV rows lists as `slots`."""
    return {name: slot.index for name, slot in SLOTS.items()}


def stored_config(settings: Mapping[str, Any]) -> Config:
    """Stored settings. One that is newer than the file takes the value that keeps the file's behaviour."""
    return Config.of({**BEFORE_IT_EXISTED, **settings})


def stored_features(content: Mapping[str, Any]) -> tuple[str, ...]:
    """The built-in features that a run or a sweep began with."""
    return tuple(content.get("built_in_features") or _FORMAT_1_FEATURES.split())


def todays_slots(arrays: Arrays, facts: Mapping[str, Any], config: Config) -> Arrays:
    """The arrays, with every ISV row and history laid out as today's. `config` gives the slots they lack."""
    stored = facts.get("slots") or {
        name: int(index) for name, index in (pair.split(":") for pair in _FORMAT_1_SLOTS.split())
    }
    if list(stored.items()) == list(slot_table().items()):
        return arrays
    if unknown := [name for name in stored if name not in SLOTS and name not in RETIRED]:
        raise RunError(f"This was stored with the slot {unknown[0]}, which this isv-agent lacks. Upgrade it.")
    start, order = config.isv_row(), {name: column for column, name in enumerate(SLOTS)}
    kept = [name for name in stored if name in SLOTS]

    def laid_out(name: str, array: NDArray[Any]) -> NDArray[Any]:
        if name.endswith(_HISTORIES):
            blank, was = start[list(slot_table().values())], [list(stored).index(slot) for slot in kept]
            now = [order[slot] for slot in kept]
        elif name.rpartition(".")[2] in _ROWS:
            blank, was, now = start, [stored[slot] for slot in kept], [SLOTS[slot].index for slot in kept]
        else:
            return array
        result = np.tile(blank, (*array.shape[:-1], 1))
        result[..., now] = array[..., was]
        return result

    return {name: laid_out(name, array) for name, array in arrays.items()}


def model_facts(facts: Mapping[str, Any], seeds: int, config: Config) -> dict[str, Any]:
    """A model's facts. Format 1's seeds decide on every bar, with equal shares, and fill at the next open."""
    built_in = facts["features"][: len(facts["features"]) - len(config.data.features)]
    venue = facts.get("venue") or {"fills": {"": {}}, "terms": {}, "lagged": False}
    return {
        **facts,
        "feature_set": {
            "built_in": built_in,
            "columns": facts["features"][len(built_in) :],
            "neutral": config.account.neutral,
            "lagged": venue["lagged"],
        },
        "fills": venue["fills"],
        "terms": venue["terms"],
        "members": [
            (seed, *seat) for seed, seat in enumerate(facts.get("seats") or [(1 / seeds, (), ())] * seeds)
        ],
        "scale": facts.get("risk", ()),
    }


def checkpoint_parts(arrays: Arrays, facts: Mapping[str, Any]) -> dict[str, Arrays]:
    """A checkpoint's arrays by the stage that they belong to.

    Format 1 held one stage, unnamed. Its finished tests are left out, and so are run again.
    """
    if "slots" not in facts:
        if "tested" not in facts:
            return {"population": arrays}
        trained = {name: array for name, array in arrays.items() if not name.startswith("track.")}
        return {"trained": trained | {"validation_t": np.full(len(trained["dropped"]), np.nan)}}
    parts: dict[str, Arrays] = {}
    for name, array in arrays.items():
        stage, _, rest = name.partition("/")
        parts.setdefault(stage, {})[rest] = array
    return parts
