"""The ISV table. Config keys, help, `isv_config`, the docs and sweep validation all derive from it."""

from dataclasses import dataclass
from enum import StrEnum
from math import inf

ISV_SIZE = 512
RL_SLOTS_END = 478
USER = "user"


class Reset(StrEnum):
    """What a reset does to a slot. A fold reset puts every slot back to its starting value."""

    SETTING = "setting"  # never changes during a run
    LEARNED = "learned"  # a soft reset keeps it
    LANES = "lanes"  # it describes the lanes, so a soft reset restarts it too


@dataclass(frozen=True)
class Slot:
    """One number in the ISV. It indexes a tensor directly: `isv[:, GAMMA.index]`.

    `setting` says that the user may give its value. If its `writer` is not the user, that is
    the value it starts from. `unset` lets it be 0 although 0 lies outside its bounds. `bootstrap` holds
    an output's first value.
    """

    index: int
    name: str
    default: float
    low: float
    high: float
    meaning: str
    writer: str = USER
    reset: Reset = Reset.SETTING
    setting: bool = True
    whole: bool = False
    unset: bool = False
    bootstrap: "Slot | None" = None


SLOTS: dict[str, Slot] = {}  # in the order of their indices
SETTING_SLOTS: dict[str, Slot] = {}


def add(slot: Slot) -> Slot:
    """Enter a slot in the table."""
    for table in (SLOTS, SETTING_SLOTS) if slot.setting else (SLOTS,):
        later = [other for other in table.values() if other.index > slot.index]
        table[slot.name] = slot
        table.update({other.name: table.pop(other.name) for other in later})
    return slot


def controlled(
    index: int,
    name: str,
    low: float,
    high: float,
    meaning: str,
    pin: int,
    bootstrap: Slot | None = None,
    default: float | None = None,
) -> Slot:
    """Declare the controller in `controllers/NAME.py`: its output, and at index `pin` the slot that holds it.

    The output starts from a `bootstrap` slot, or is itself a setting with a `default`.
    """
    _pin(pin, name)
    setting = default is not None
    return add(
        Slot(index, name, default or 0, low, high, meaning, name, Reset.LEARNED, setting, bootstrap=bootstrap)
    )


def controller_outputs() -> dict[str, tuple[Slot, ...]]:
    """Each controller's output slots, by its name. A controller is a writer that has a pin."""
    names = dict.fromkeys(slot.writer for slot in SLOTS.values() if f"pin_{slot.writer}" in SLOTS)
    return {name: tuple(slot for slot in SLOTS.values() if slot.writer == name) for name in names}


def _setting(
    index: int, name: str, default: float, low: float, high: float, meaning: str, whole: bool = False
) -> Slot:
    return add(Slot(index, name, default, low, high, meaning, whole=whole))


def _pin(index: int, controller: str) -> Slot:
    return _setting(index, f"pin_{controller}", 0, 0, 1, f"1 holds {controller} at its starting value", True)


def _cap(index: int, name: str, low: float, high: float, writer: str, meaning: str) -> Slot:
    return add(Slot(index, name, 0, low, high, meaning, writer, Reset.LEARNED, unset=True))


def _output(index: int, name: str, low: float, high: float, meaning: str, writer: str) -> Slot:
    return add(Slot(index, name, 0, low, high, meaning, writer, Reset.LEARNED, setting=False))


def _signal(index: int, name: str, meaning: str, writer: str = "signals") -> Slot:
    return _output(index, name, -inf, inf, meaning, writer)


# fmt: off
# The market's costs: facts, which a sweep may not tune.
FEE_BPS = _setting(0, "fee_bps", 5, 0, 1000, "fee, in basis points of the value traded")
SLIPPAGE_BPS = _setting(1, "slippage_bps", 1, 0, 1000, "slippage, in basis points of the value traded")
CARRY_LONG = _setting(2, "carry_long", 0, -10, 10, "yearly funding of a long, as a share of its value")
CARRY_SHORT = _setting(3, "carry_short", 0, -10, 10, "yearly borrow cost of a short, as a share of its value")
COST_SLOTS = (FEE_BPS, SLIPPAGE_BPS, CARRY_LONG, CARRY_SHORT)
IMPACT = _setting(4, "impact", 1, 0, 100, "with account.capital, an order pays this many volatilities times the root of its share of a bar's usual volume")
PRICE_LIMIT = _setting(5, "price_limit", 0, 0, 1, "no order fills at a price this far from the last close, or further: 0.095 is 9.5%. Unset or 0: only limits that the bars show")

# The account's limits.
ALLOW_SHORT = _setting(10, "allow_short", 1, 0, 1, "false is long only", True)
MAX_EXPOSURE = _setting(11, "max_exposure", 1, 0.01, 20, "a full position over equity. If you set it, it also caps each position under a volatility target")
DRIFT_LIMIT = _setting(12, "drift_limit", 1.5, 1, 3, "a position past this many caps is cut back to the cap")
STOP_LOSS_VOLS = _setting(13, "stop_loss_vols", 0, 0, 1000, "stop distance, in entry volatilities; 0 is no stop")
KELLY_FRACTION = _setting(14, "kelly_fraction", 0.5, 0, 1, "the share of the Kelly exposure to use")
KELLY_ALPHA = _setting(15, "kelly_alpha", 0.001, 1e-4, 1, "the newest trade's weight in the Kelly estimate")
KELLY_MIN_TRADES = _setting(16, "kelly_min_trades", 50, 1, 1e6, "closed trades that end the Kelly warm-up", True)
KELLY_WARMUP_FLOOR = _setting(17, "kelly_warmup_floor", 0.5, 0.25, 1, "the warm-up cap at no conviction, over max_exposure")
KELLY_TWO_OUTCOMES = _setting(18, "kelly_two_outcomes", 0, 0, 1, "1 takes every trade to win the mean gain or lose the mean loss, which overstates the stake", True)

# The account, whose settings are in the `account` section.
TARGET_VOLATILITY = _setting(20, "target_volatility", 0, 0, 2, "yearly volatility to size for: 0.1 is 10%, and 0 is none. Unset: none for one instrument, 0.1 for several, and a tracking error of 0.05 against a benchmark")
MAX_LEVERAGE = _setting(21, "max_leverage", 0, 0, 1000, "the most gross exposure. Unset or 0: 10 under a volatility target, else no limit")
MIN_ORDER = _setting(22, "min_order", 0.01, 0, 1, "a smaller order, in full positions, is not sent, unless it closes a position or restores a limit")
CAPITAL = _setting(23, "capital", 0, 0, 1e15, "the starting equity. With it, any lots are whole")
CASH_RATE = _setting(24, "cash_rate", 0, -0.5, 1, "yearly interest, earned on cash and paid on loans")
REBALANCE_BAND = _setting(25, "rebalance_band", 0.2, 0, 1, "under a volatility target, the drift in full positions at which an unchanged view is resized")
MAX_RISK_SCALE = _setting(26, "max_risk_scale", 2.5, 1, 10, "under a volatility target, the most that small or rare positions are scaled up")
MAX_WEIGHT = _setting(27, "max_weight", 0, 0, 1000, "the largest exposure to one instrument, long or short; 0 is no limit")
MAX_GROUP_WEIGHT = _setting(28, "max_group_weight", 0, 0, 1000, "the largest net exposure to one group, long or short; 0 is no limit")
MIN_NET = _setting(29, "min_net", 0, -1000, 1000, "the least sum of the exposures. Unset: none, or 1 if long only against a benchmark")
MAX_NET = _setting(30, "max_net", 0, -1000, 1000, "the largest sum of the exposures. Unset: none, or 1 if long only against a benchmark")
MAX_PARTICIPATION = _setting(31, "max_participation", 0.1, 0, 100, "with account.capital, the largest order over a bar's usual volume; 0 is no limit")
ACCOUNT_SLOTS = (ALLOW_SHORT, TARGET_VOLATILITY, MAX_LEVERAGE, MIN_ORDER, CAPITAL, CASH_RATE, MAX_WEIGHT, MAX_GROUP_WEIGHT, MIN_NET, MAX_NET, MAX_PARTICIPATION)

# The ladder of intervals, over which the seeds spread while `interval` is 0.
LADDER_RATIO = _setting(40, "ladder_ratio", 2, 2, 16, "each interval over the one below it", True)
LADDER_COST = _setting(41, "ladder_cost", 0.15, 0.001, 10, "the first seed takes the shortest interval k whose cost, in volatilities, is at most this times k - 1/2")
LADDER_RUNGS = _setting(42, "ladder_rungs", 4, 1, 16, "the most intervals that a fold's seeds take", True)
LADDER_STEPS = _setting(43, "ladder_steps", 200, 16, 1e6, "an interval needs this many of its steps in the training window", True)
LADDER_SOFTNESS = _setting(44, "ladder_softness", 8, 0.1, 1000, "a seed's weight is exp(t squared over this), with t from validation")
CROWDING_POWER = _setting(45, "crowding_power", 1, 0, 4, "in a universe, the lasso's pull on a feature grows by this power of the luck that instruments share in it")
LADDER_SPARSITY = _setting(49, "ladder_sparsity", 0, 0, 100, "the factor on input_sparsity, and on ridge's penalty, for every second seed. 0 is a third in a universe, and else 2")
CALIBRATION_PRIOR = _setting(50, "calibration_prior", 2, 0, 1000, "a forecast's slope is shrunk by t squared over t squared plus this")
CALIBRATION_YEARS = _setting(51, "calibration_years", 1, 0, 1000, "a forecast that was checked on fewer years of bars than this needs a larger t to be traded in full")
RANKED_FEATURES_FROM = _setting(52, "ranked_features_from", 50, 0, 1e6, "the instruments from which a universe has ranked features; 0 is never", True)
RESIDUAL_RETURNS_FROM = _setting(53, "residual_returns_from", 100, 0, 1e6, "the instruments on a bar from which a forecast learns their residual returns; 0 is never", True)

# Signals: written once a tick by the signals kernel, read by controllers and diagnostics.
ADVANTAGE_WEIGHT = _signal(300, "advantage_weight", "0 until the first advantages arrive, then 1")
ADVANTAGE_MEAN = _signal(301, "advantage_mean", "streaming mean of advantages")
ADVANTAGE_VAR = _signal(302, "advantage_var", "streaming variance of advantages")
TD_WEIGHT = _signal(303, "td_weight", "0 until the first TD errors arrive, then 1")
TD_MEAN = _signal(304, "td_mean", "streaming mean of TD errors")
TD_VAR = _signal(305, "td_var", "streaming variance of TD errors")
TD_M3 = _signal(306, "td_m3", "streaming third central moment of TD errors")
TD_M4 = _signal(307, "td_m4", "streaming fourth central moment of TD errors")
TD_KURTOSIS = _signal(308, "td_kurtosis", "kurtosis of TD errors; 3 if they are Gaussian")
# From the rollout, in the order of its tallies.
SHARE_SHORT = _signal(320, "share_short", "share of recent steps that chose Short")
SHARE_HOLD = _signal(321, "share_hold", "share of recent steps that chose Hold")
SHARE_LONG = _signal(322, "share_long", "share of recent steps that chose Long")
SHARE_FLAT = _signal(323, "share_flat", "share of recent steps that chose Flat")
POSITION_CHANGES = _signal(324, "position_changes", "share of steps that changed side or size")
MEAN_NET = _signal(325, "mean_net", "net return a training step, in volatilities")
Q_SPREAD = _signal(326, "q_spread", "best minus worst expected value of a direction")
Q_GAP = _signal(327, "q_gap", "best minus second best expected value")
MEAN_CONVICTION = _signal(328, "mean_conviction", "conviction, 0 to 1")
MEAN_MAGNITUDE = _signal(329, "mean_magnitude_conviction", "the better side's lead over Flat, 0 to 1")
CLIPPED_HIGH = _signal(330, "clipped_high", "share of trade rewards above their cap")
CLIPPED_LOW = _signal(331, "clipped_low", "share of trade rewards below their cap")
HOLD_CLIPPED_HIGH = _signal(332, "hold_clipped_high", "share of steps with a Hold reward above its cap")
HOLD_CLIPPED_LOW = _signal(333, "hold_clipped_low", "share of steps with a Hold reward below its cap")
ABS_MICRO = _signal(334, "abs_micro", "mean absolute reward in the micro component")
ABS_OPP_COST = _signal(335, "abs_opp_cost", "mean absolute reward in the opp_cost component")
ABS_MARKET = _signal(336, "abs_market", "mean absolute market return, in volatilities")
# From the learners.
TARGET_GAP = _signal(340, "target_gap", "mean absolute gap between online and target values")
EDGE_MASS = _signal(341, "edge_mass", "target mass clipped at the edge atoms")
CRITIC_LOSS = _signal(342, "critic_loss", "cross-entropy of the critic against its targets")
ACTOR_KL = _signal(343, "actor_kl", "KL divergence between the actor and its frozen copy")
LARGEST_RATIO = _signal(344, "largest_ratio", "the largest probability ratio in a tick")
ADVANTAGE_ABS = _signal(345, "advantage_abs", "mean absolute advantage")

# The learners.
CRITIC_LR = _setting(400, "critic_lr", 5e-3, 0, 1, "the critic's starting Adam rate")
ACTOR_LR = _setting(401, "actor_lr", 2e-3, 0, 1, "the actor's Adam rate")
GAMMA = _setting(402, "gamma", 0.9, 0.1, 0.999, "discount a step")
GAE_LAMBDA = _setting(403, "gae_lambda", 0.5, 0, 1, "GAE's trace decay")
ADAM_BETA1 = _setting(404, "adam_beta1", 0.75, 0, 0.999, "decay of Adam's first moment")
ADAM_BETA2 = _setting(405, "adam_beta2", 0.995, 0.5, 0.9999, "decay of Adam's second moment")
WEIGHT_DECAY = _setting(406, "weight_decay", 0.05, 0, 10, "decoupled decay of weights, at 100,000 training bars")
INPUT_SPARSITY = _setting(407, "input_sparsity", 0.07, 0, 10, "group-lasso pull on each feature, at 100,000 training bars")
MEAN_LOSS_WEIGHT = _setting(408, "mean_loss_weight", 3, 0, 100, "weight of the squared error of the critic's mean")
SIZE_PRIOR_WEIGHT = _setting(409, "size_prior_weight", 0.1, 0, 10, "pull of the actor toward its prior of mostly full size")
VALUE_LOSS_WEIGHT = _setting(410, "value_loss_weight", 0.5, 0, 10, "weight of the actor's value loss")
PRIORITY_FLOOR = _setting(411, "priority_floor", 0.25, 0.001, 10, "added to each absolute TD error, so that every row is drawn")
LANE_BARS = _setting(412, "lane_bars", 256, 1, 1e9, "bars that a lane stays in one place, on average")
LR_END = _setting(413, "lr_end", 0, 0, 1, "the share of the critic's rate left at the end")
LR_FACTOR = _output(414, "lr_factor", 0, 1, "the share of the critic's rate in force", "schedules")
SNAPSHOT_MARGIN = _setting(415, "snapshot_margin", 2, 0, 1000, "a later snapshot is kept within this many standard errors of the best")
SIZE_PRIOR_QUARTER = _setting(416, "size_prior_quarter", 0.1, 1e-3, 1, "the odds of a quarter size, at the actor's start and in its prior")
SIZE_PRIOR_HALF = _setting(417, "size_prior_half", 0.2, 1e-3, 1, "the same odds of a half size")
SIZE_PRIOR_FULL = _setting(418, "size_prior_full", 0.7, 1e-3, 1, "the same odds of a full size")
SIZE_PRIOR = (SIZE_PRIOR_QUARTER, SIZE_PRIOR_HALF, SIZE_PRIOR_FULL)
INTERVAL = _setting(419, "interval", 0, 0, 65536, "bars between decisions; 0 spreads the seeds over the ladder", True)

# Direction.
TEMPERATURE_START = _setting(420, "temperature_start", 1, 0, 10, "temperature at the start; 1 is Thompson sampling")
TEMPERATURE_END = _setting(421, "temperature_end", 0.5, 0, 10, "temperature once it has cooled")
COOLING_SHARE = _setting(422, "cooling_share", 0.5, 0.01, 1, "the share of the run over which it cools")
TEMPERATURE = _output(423, "temperature", 0, 10, "the temperature in force", "schedules")
HOLD_FLOOR_GAIN = _setting(426, "hold_floor_gain", 0.02, 0, 100, "the most that Hold is lifted, in q_scales")
HOLD_FLOOR_STEEPNESS = _setting(427, "hold_floor_steepness", 10, 0, 1000, "slope of the floor's sigmoid")
HOLD_FLOOR_THRESHOLD = _setting(428, "hold_floor_threshold", 0.9, 0, 1, "entropy over ln 4 at which the floor is half on")
COOLDOWN_STREAK = _setting(433, "cooldown_streak", 12, 1, 1e6, "losing trades in a row that start a cooldown", True)
COOLDOWN_BARS = _setting(434, "cooldown_bars", 4, 0, 1e6, "bars that a cooldown lasts", True)
COOLDOWN_BARS_REMAINING = add(Slot(435, "cooldown_bars_remaining", 0, 0, 2**24, "bars for which every lane must Hold", "signals", Reset.LANES, whole=True))

# The controllers' targets, shared rules and bootstraps.
REWARD_SCALE_RESPONSE = _setting(436, "reward_scale_response", 1 / 3, 0, 1, "the power of target over edge_mass that moves reward_scale")
REWARD_SCALE_FALL = _setting(437, "reward_scale_fall", 0.25, 0.01, 1, "the least factor by which reward_scale moves")
REWARD_SCALE_RISE = _setting(438, "reward_scale_rise", 1.25, 1, 100, "the largest factor by which reward_scale moves")
KL_TARGET = _setting(447, "kl_target", 2e-4, 1e-8, 1, "ppo_clip's target")
GAP_TARGET = _setting(448, "gap_target", 0.018, 1e-6, 10, "target_tau's target")
ADVANTAGE_NOISE_TARGET = _setting(449, "advantage_noise_target", 0.008, 1e-5, 10, "rollout_steps' target")
PER_ALPHA_CALM = _setting(450, "per_alpha_calm", 0.2, 0.02, 1, "the alpha wanted for Gaussian TD errors")
PER_ALPHA_WILD = _setting(451, "per_alpha_wild", 0.6, 0.02, 1, "the alpha approached as their kurtosis grows")
KURT_HALFWAY = _setting(452, "kurt_halfway", 6, 0.01, 1000, "the excess kurtosis at which alpha is halfway between them")
EDGE_MASS_TARGET = _setting(453, "edge_mass_target", 0.005, 1e-6, 1, "reward_scale's target")
RATIO_HEADROOM = _setting(454, "ratio_headroom", 2, 1, 100, "ppo_ratio_clamp over the largest ratios seen")
CLIPPED_TARGET = _setting(455, "clipped_target", 0.001, 1e-6, 1, "the share of rewards that a cap may clip")
SHAPING_TARGET = _setting(456, "shaping_target", 0.02, 1e-4, 10, "the most shaping reward, over the market's return")
CONTROLLER_BLEND = _setting(457, "controller_blend", 0.3, 0, 1, "how far an output moves toward its wanted value")
SIGNAL_ALPHA = _setting(458, "signal_alpha", 0.1, 1e-3, 1, "the newest tick's weight in each signal")
SCHULMAN_TOLERANCE = _setting(468, "schulman_tolerance", 1.5, 1, 100, "a signal within this factor of its target is left alone")
SCHULMAN_ADJUST_RATE = _setting(469, "schulman_adjust_rate", 1.5, 1, 100, "the factor by which an output is moved")
STREAM_ALPHA = _setting(470, "stream_alpha", 0.05, 1e-4, 1, "the newest batch's weight in streaming variance and kurtosis")
KURT_GAUSSIAN = _setting(471, "kurt_gaussian", 3.0, 0, 100, "the kurtosis that counts as no excess")
KURT_NOISE_FLOOR = _setting(472, "kurt_noise_floor", 1.0, 0, 100, "an excess kurtosis under this is noise")
TAU_BOOTSTRAP = _setting(473, "tau_bootstrap", 0.005, 1e-5, 1, "target_tau's first output")
EPS_BOOTSTRAP = _setting(474, "eps_bootstrap", 0.2, 1e-3, 10, "ppo_clip's first output")
ROLLOUT_BOOTSTRAP = _setting(475, "rollout_bootstrap", 2048, 1, 2**24, "rollout_steps' first output")
REWARD_SCALE_BOOTSTRAP = _setting(476, "reward_scale_bootstrap", 1.0, 0.01, 100, "reward_scale's first and highest output")
PPO_RATIO_CLAMP_BOOTSTRAP = _setting(477, "ppo_ratio_clamp_bootstrap", 10.0, 1, 1000, "ppo_ratio_clamp's first output")

# The controllers. Each has a line here, and a file of its name in `controllers/`.
Q_SCALE = controlled(429, "q_scale", 1e-3, 20, "the typical spread of the directions' expected values", pin=466, default=0.1)
PPO_CLIP = controlled(440, "ppo_clip", 0.002, 0.6, "PPO's clip range", pin=459, bootstrap=EPS_BOOTSTRAP)
TARGET_TAU = controlled(441, "target_tau", 1e-3, 0.9, "the target network's Polyak rate", pin=460, bootstrap=TAU_BOOTSTRAP)
ROLLOUT_STEPS = controlled(442, "rollout_steps", 128, 262144, "steps between refreshes of the frozen actor", pin=461, bootstrap=ROLLOUT_BOOTSTRAP)
REWARD_SCALE = controlled(443, "reward_scale", 0.01, 100, "multiplies rewards as the critic reads them", pin=463, bootstrap=REWARD_SCALE_BOOTSTRAP)
PPO_RATIO_CLAMP = controlled(444, "ppo_ratio_clamp", 1.5, 200, "the largest probability ratio that PPO uses", pin=464, bootstrap=PPO_RATIO_CLAMP_BOOTSTRAP)
PER_ALPHA = controlled(445, "per_alpha", 0.02, 1, "the exponent of replay priorities", pin=462, default=0.3)
SHAPING_SCALE = controlled(446, "shaping_scale", 0, 10, "weight of the opportunity costs", pin=465, default=0.02)

# Reward.
LUMP_SUM_RATE = _setting(480, "lump_sum_rate", 0, 0, 10, "opportunity cost a bar held, charged as a trade ends")
REWARD_POS_CAP = _cap(481, "reward_pos_cap", 0.1, 50, "reward_caps", "upper cap of the trade reward; 0 reads as +5")
REWARD_NEG_CAP = _cap(482, "reward_neg_cap", -100, -0.1, "reward_caps", "lower cap of the trade reward; 0 reads as -10")
HOLD_REWARD_POS_CAP = _cap(483, "hold_reward_pos_cap", 0.1, 50, "hold_reward_caps", "upper cap of the Hold reward; 0 reads as +5")
HOLD_REWARD_NEG_CAP = _cap(484, "hold_reward_neg_cap", -100, -0.1, "hold_reward_caps", "lower cap of the Hold reward; 0 reads as -10")
PIN_REWARD_CAPS = _pin(485, "reward_caps")
PIN_HOLD_REWARD_CAPS = _pin(486, "hold_reward_caps")
CAP_STEP = _setting(487, "cap_step", 1.25, 1, 10, "the factor by which a cap widens or narrows")
CAP_NARROW_BELOW = _setting(488, "cap_narrow_below", 0.25, 0, 1, "a cap narrows below this share of clipped_target")
REWARD_CAPS_FLOOR = _setting(489, "reward_caps_floor", 1, 0.02, 1, "the narrowest trade caps, as a share of +5 and -10")
HOLD_REWARD_CAPS_FLOOR = _setting(490, "hold_reward_caps_floor", 0.5, 0.02, 1, "the narrowest Hold caps, as a share of +5 and -10")
# fmt: on

# Slots that earlier releases had, with their defaults. Stored settings and files may still name them.
RETIRED = {"ladder_evidence": 5, "ladder_keep": 0.85, "ladder_tie": 0.98}
