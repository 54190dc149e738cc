"""Every operator and function of the formula language against pandas, with gaps and late listings."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from agent.dataset.dataset import build_dataset
from agent.dataset.terms import InstrumentSpec
from agent.features.compute import compute_features
from agent.features.feature_set import FeatureSet
from agent.features.language import CROSS_SECTIONAL, FUNCTIONS, NUMPY_FUNCTIONS
from tests.features.panels import EXECUTION, across, by_symbol, evaluated, features_of, panel_of, ragged

FRAME = ragged()


def matches(found, expected):
    """Features are float32. pandas' running sums leave about 1e-7 where a deviation is exactly 0."""
    expected = np.asarray(expected, float)
    assert np.isfinite(expected).sum() > 500
    np.testing.assert_allclose(found, np.where(np.isfinite(expected), expected, np.nan), rtol=2e-7, atol=1e-6)


ROW_WISE = [
    *(f"x {operator} y" for operator in ("+", "-", "*", "/", "//", "%")),
    *(f"x {operator} floor(y)" for operator in ("<", "<=", ">", ">=", "==", "!=")),
    *("y / x", "-x", "+x", "x**2", "abs(y)**0.3", "x**-1", "2**y", "(x > 0) & (y > 0)", "(x > 0) | ~(y > 0)"),
    *(f"{name}(y)" for name, arguments in NUMPY_FUNCTIONS.items() if arguments == 1),
    *(
        "minimum(x, y)",
        "maximum(x, y)",
        "clip(x, y, 3)",
        "where(x > 0, y, nan)",
        "x * sqrt(2 * pi) + 1e3 % 7",
    ),
]


@pytest.mark.parametrize("formula", ROW_WISE)
def test_arithmetic_is_numpys(formula):
    with np.errstate(all="ignore"):
        expected = eval(formula, vars(np) | {"x": FRAME.x.to_numpy(), "y": FRAME.y.to_numpy()})
    matches(evaluated(FRAME, formula), expected)


def rolling(series, n):
    return series.rolling(n, min_periods=1)


def ewm(series, span):
    return series.ewm(span=span, ignore_na=True)


def unless_constant(statistic, *deviations):
    """pandas divides rounding by rounding there."""
    return statistic.where(np.minimum.reduce([one.to_numpy() for one in deviations]) > 1e-6)


def correlation(f, window):
    x, y = f.x + 0 * f.y, f.y + 0 * f.x
    return unless_constant(window(x).corr(y), window(x).std(), window(y).std())


def slope(f, window):
    x, y = f.x + 0 * f.y, f.y + 0 * f.x
    return unless_constant(window(y).cov(x) / window(x).var(), window(x).std())


TIME_SERIES = {
    "fillna(y / x, y)": lambda f, n: (f.y / f.x).replace([np.inf, -np.inf], np.nan).fillna(f.y),
    "lag(x, N)": lambda f, n: f.x.shift(n),
    "delta(x, N)": lambda f, n: f.x.diff(n),
    "pct_change(y, N)": lambda f, n: f.y.pct_change(n, fill_method=None),
    "ffill(x)": lambda f, n: f.x.ffill(),
    "cumprod(1 + y / 50)": lambda f, n: (1 + f.y / 50).fillna(1).cumprod(),
    "sum(x, N)": lambda f, n: rolling(f.x, n).sum(),
    "mean(y / x, N)": lambda f, n: rolling(f.y / f.x, n).mean(),
    "ts_min(y / x, N)": lambda f, n: rolling(f.y / f.x, n).min(),
    "ts_max(y / x, N)": lambda f, n: rolling(f.y / f.x, n).max(),
    "ts_rank(x, N)": lambda f, n: rolling(f.x, n).rank(pct=True),
    "std(x, N)": lambda f, n: rolling(f.x, n).std(),
    "ts_zscore(y, N)": lambda f, n: (f.y - rolling(f.y, n).mean()) / rolling(f.y, n).std(),
    "cov(x, y, N)": lambda f, n: rolling(f.x, n).cov(f.y),
    "corr(x, y, N)": lambda f, n: correlation(f, lambda series: rolling(series, n)),
    "beta(y, x, N)": lambda f, n: slope(f, lambda series: rolling(series, n)),
    "decay(x, N)": lambda f, n: (
        pd.concat([pd.Series([0.0]), f.x]).ewm(span=n, adjust=False, ignore_na=True).mean().iloc[1:]
    ),
    "ema(x, N)": lambda f, n: ewm(f.x, n).mean(),
    "ema_std(x, N)": lambda f, n: ewm(f.x, n).std(),
    "ema_cov(x, y, N)": lambda f, n: ewm(f.x, n).cov(f.y),
    "ema_corr(x, y, N)": lambda f, n: correlation(f, lambda series: ewm(series, n)),
    "ema_beta(y, x, N)": lambda f, n: slope(f, lambda series: ewm(series, n)),
}


@pytest.mark.parametrize("n", [3, 20])
@pytest.mark.parametrize("formula", TIME_SERIES)
def test_functions_over_time(formula, n):
    expected = by_symbol(FRAME, lambda own: TIME_SERIES[formula](own, n))
    matches(evaluated(FRAME, formula.replace("N", str(n))), expected)


def zscore(wide):
    return wide.sub(wide.mean(axis=1), axis=0).div(wide.std(axis=1), axis=0)


def normal_score(wide):
    return ndtri((wide.rank(axis=1) - 0.5).div(wide.count(axis=1), axis=0))


ACROSS = {
    ("mean_of_all", "mean_of_group"): lambda wide: wide.mean(axis=1),
    ("std_of_all", "std_of_group"): lambda wide: wide.std(axis=1),
    ("rank", "rank_in_group"): lambda wide: wide.rank(axis=1, pct=True),
    ("normal_score", "normal_score_in_group"): normal_score,
    ("zscore", "zscore_in_group"): zscore,
}


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("names", ACROSS, ids=lambda names: names[0])
def test_functions_across_instruments(names, grouped):
    found = evaluated(FRAME, f"{names[grouped]}(x)")
    # A z-score sets a row's own value against the others, even before its instrument counts among them.
    counts = (FRAME.groupby("symbol").cumcount() >= 64) | (names[0] != "zscore")
    matches(found[counts], across(FRAME, FRAME.x, ACROSS[names], grouped)[counts])


def test_no_function_goes_untested():
    tested = {formula.partition("(")[0] for formula in TIME_SERIES} | {
        name for pair in ACROSS for name in pair
    }
    assert tested == set(FUNCTIONS)


@pytest.mark.parametrize("count", [2, 3, 333, 1024, 1111])
def test_ranks_and_normal_scores_of_a_wide_cross_section(count):
    one, random = FRAME[FRAME.symbol == "D"].head(66), np.random.default_rng(count)
    frame = one.loc[np.tile(one.index, count)].reset_index(drop=True)
    frame = frame.assign(symbol=np.arange(count).repeat(66), x=random.normal(size=len(frame)).round(2))
    wide = pd.DataFrame(frame.x.to_numpy().reshape(count, 66).T[64:])
    for formula, expected in (
        ("rank(x)", wide.rank(axis=1, pct=True)),
        ("normal_score(x)", normal_score(wide)),
    ):
        np.testing.assert_allclose(evaluated(frame, formula).reshape(count, 66).T[64:], expected, rtol=1e-7)


def test_functions_over_time_and_across_instruments_nest():
    frame = FRAME[FRAME.symbol != "A"].reset_index(drop=True)  # whose prices a formula sees adjusted
    inner = by_symbol(frame, lambda own: rolling(own.close, 20).corr(own.volume))
    ranks = frame.assign(rank=across(frame, inner, lambda wide: wide.rank(axis=1, pct=True)))
    expected = by_symbol(ranks, lambda own: rolling(own["rank"], 5).mean())
    matches(evaluated(frame, "mean(rank(corr(close, volume, 20)), 5)"), expected)


@pytest.mark.parametrize("function", ["std", "ema_std"])
def test_deviations_do_not_cancel_at_the_scale_of_prices(function):
    matches(evaluated(FRAME, f"{function}(1e9 + x, 20)"), evaluated(FRAME, f"{function}(x, 20)"))
    assert np.nanmax(evaluated(FRAME, f"{function}(1e9 / 3, 20)")) == 0


def test_a_window_forgets_a_huge_value():
    frame = FRAME.assign(x=np.where(FRAME.index == 10, 1e30, 0.1))
    assert (evaluated(frame, "mean(x, 5)")[15:] == np.float32(0.1)).all()


def test_a_formulas_prices_allow_for_splits_and_dividends():
    own = FRAME[FRAME.symbol == "A"]
    total_return = (own.close * own.split + own.dividend) / own.close.shift() - 1
    for formula in ("pct_change(close, 1)", "pct_change(Close, 1)", "exp(log_return) - 1"):
        np.testing.assert_allclose(evaluated(own, formula), total_return, atol=1e-8)
    np.testing.assert_allclose(evaluated(own, "volume"), own.volume / own.split.cumprod())
    np.testing.assert_allclose(evaluated(own, "traded_price"), own.close, rtol=1e-7)


def test_a_gap_in_a_column_takes_the_value_before_it():
    matches(evaluated(FRAME.assign(z=FRAME.x), "z"), FRAME.groupby("symbol").x.ffill())


def test_a_missing_feature_is_0_or_a_middle_rank_and_a_huge_one_stays_finite():
    formulas = (("a", "log(x)"), ("b", "rank(x)"), ("c", "exp(100 + 0 * x)"))
    values = features_of(FRAME, FeatureSet((), ("x",), formulas)).values[:, 1:]
    assert np.isfinite(values).all() and values[:, 2].max() == np.float32(1e30)
    assert (values[~(FRAME.x > 0), 0] == 0).all() and (values[FRAME.x.isna(), 1] == 0.5).all()


@pytest.mark.parametrize("neutral", [False, True])
@pytest.mark.parametrize("formula", ["y", *(f"y + {name}(x)" for name in CROSS_SECTIONAL)])
def test_a_lagged_feature_waits_a_bar_if_it_depends_on_other_instruments(formula, neutral):
    now, lagged = (
        pd.Series(features_of(FRAME, FeatureSet((), (), (("f", formula),), neutral, lagged)).values[:, 0])
        for lagged in (False, True)
    )
    waits = neutral or formula != "y"
    assert lagged.tolist() == now.groupby(FRAME.symbol).shift(int(waits), fill_value=0).tolist()


def test_ranks_within_wide_groups_that_have_ties_and_gaps():
    one, random, count = FRAME[FRAME.symbol == "D"].head(66), np.random.default_rng(0), 400
    x = np.where(random.random(66 * count) < 0.2, np.nan, random.poisson(2, 66 * count))
    frame = one.loc[np.tile(one.index, count)].assign(symbol=np.arange(count).repeat(66), x=x)
    groups = pd.Series(["lone", *random.choice(["few", "many"], count - 1, p=[0.1, 0.9])])
    execution = replace(EXECUTION, terms={k: InstrumentSpec(group=group) for k, group in groups.items()})
    dataset, formulas = build_dataset(panel_of(frame), execution)[0], (("value", "rank_in_group(x)"),)
    found = compute_features(dataset, FeatureSet((), ("x", "y"), formulas))[0].values[65::66, -1]
    expected = pd.Series(x[65::66]).groupby(groups).rank(pct=True)
    np.testing.assert_allclose(found[expected.notna()], expected.dropna(), rtol=1e-7)
