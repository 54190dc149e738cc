"""Numbers that are part of the design rather than settings, shared by the kernels and their twins."""

SHORT, HOLD, LONG, FLAT = range(4)
SIZES = QUARTER, HALF, FULL = 0.25, 0.5, 1.0  # of the cap

ACTOR_WIDTH = 64
ACTOR_OUTPUTS, ACTOR_VALUE = 8, 6  # three size logits for each side, then the value, then padding

ATOMS = 51
PADDED_ATOMS = 64
HEADS = 4 * PADDED_ATOMS  # the critic's outputs
V_MIN, V_MAX = -10.0, 10.0
ATOM_STEP = (V_MAX - V_MIN) / (ATOMS - 1)

ABS_MEAN_FLOOR = 1e-6  # guards a division by the mean absolute advantage
M2_SQ_FLOOR = 1e-12  # guards kurtosis' division by the squared variance
EPS_PNL = 1e-3  # guards Kelly's division by the mean loss, in volatilities
TINY = 1e-12  # guards a division whose top is 0 whenever its bottom is

DEFAULT_POS_CAP, DEFAULT_NEG_CAP = 5.0, -10.0
MIN_CAP_SHARE = 0.25  # of max_exposure
FEATURE_CLIP = 5.0  # in standard deviations
ACCOUNT_INPUTS = 3  # the networks' last inputs: position, its size, distance to the stop
MAX_STOP_INPUT = 3.0  # in stop distances
VOL_PROXY_COLUMN = 9
BASIS_POINT = 1e-4

STEP_COLUMNS = 16  # of a step on the device: its fields, padded to a power of two

ADAM_EPS = 1e-8
REFERENCE_BARS = 100_000  # the training window at which the regularisers have their stated strength
PRIORITY_UNIT, MAX_PRIORITY = 256, 8191  # priorities are integers, so that their sums are exact
REPLAY_LEAF = 64  # rows that share one stored sum
ACTION_MEMORY = 1000  # steps over which the action distribution is averaged
MAX_REWARD = (
    20.0  # for the actor, in volatilities; a cost can be thousands of them while a price stands still
)
MAX_ADVANTAGE = 10.0  # in standard deviations
MIN_LR_FACTOR = 0.05  # the target gap is corrected for the decay of the rate down to this share
VALIDATION_SPAN, VALIDATION_LANES = 128, 512  # a validation runs up to this many accounts of this many bars

# Streams of random numbers. Each direction has its own, from 0.
SIZE_STREAM, MOVE_STREAM, PLACE_STREAM, REPLAY_STREAM = range(4, 8)
STREAMS = 8
MIX_FIRST, MIX_SECOND, GOLDEN = 0x7FEB352D, 0x846CA68B, 0x9E3779B9

# Tiles. They never depend on the number of members, so neither does the order of any sum.
LANE_TILE = 64
ROW_TILE = 64
STEP_TILE = 256
