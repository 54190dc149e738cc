"""Qlib's own benchmark on our copy of the CSI 300: Alpha158, its LightGBM settings and its top-50 backtest.

Qlib needs an older pandas, so this imports nothing of ours and runs in an environment of its own:

    python -m venv qlib-env && qlib-env/bin/pip install pyqlib==0.9.7 lightgbm "pandas<3" pyarrow
    qlib-env/bin/python benchmarks/qlib_peer.py FOLDER                     its figures and CPU times, as JSON
    qlib-env/bin/python benchmarks/qlib_peer.py FOLDER --scores FILE ...   other forecasts, by the same rules

FOLDER has cn_csi300_1d.parquet, cn_csi300_members.csv and cn_csi300_index.csv. A file of scores is a Parquet
table of `timestamp`, `symbol` and `score`, each known at that day's close.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}  # Qlib imports MLflow

import lightgbm
import qlib
from qlib.contrib.data.handler import Alpha158
from qlib.contrib.evaluate import backtest_daily, risk_analysis
from qlib.contrib.strategy import TopkDropoutStrategy
from qlib.data import D

TRAIN, VALIDATION, TEST = (
    ("2008-01-01", "2014-12-31"),
    ("2015-01-01", "2016-12-31"),
    ("2017-01-01", "2020-08-01"),
)
MARKET, INDEX, CAPITAL = "csi300", "SH000300", 1e8
LABEL = "Ref($close, -2) / Ref($close, -1) - 1"  # from the next close to the one after
FIELDS = ("open", "high", "low", "close", "volume", "vwap", "change", "factor")
# The settings of Qlib's published row, on one thread.
TREES = {
    "objective": "mse",
    "learning_rate": 0.2,
    "max_depth": 8,
    "num_leaves": 210,
    "colsample_bytree": 0.8879,
    "subsample": 0.8789,
    "lambda_l1": 205.6999,
    "lambda_l2": 580.9768,
    "num_threads": 1,
    "verbosity": -1,
}
MOST_TREES, PATIENCE = 1000, 50
HELD, REPLACED = 50, 5  # stocks; of them, each day
EXCHANGE = {
    "limit_threshold": 0.095,
    "deal_price": "close",
    "open_cost": 5e-4,
    "close_cost": 15e-4,
    "min_cost": 5,
}


def write_store(folder: Path, store: Path) -> None:
    """Qlib's format: a calendar, lists of instruments, and a float32 file for each field of each."""
    index = pd.read_csv(folder / "cn_csi300_index.csv", parse_dates=["timestamp"]).assign(symbol=INDEX)
    bars = pd.concat([pd.read_parquet(folder / "cn_csi300_1d.parquet"), index])
    calendar = pd.DatetimeIndex(bars["timestamp"].unique()).sort_values()
    members = pd.read_csv(folder / "cn_csi300_members.csv")
    lists = {
        MARKET: members[members["symbol"].isin(bars["symbol"])].set_index("symbol")[["start", "end"]],
        "all": bars.groupby("symbol")["timestamp"].agg(["min", "max"]),
    }
    (store / "calendars").mkdir()
    (store / "calendars" / "day.txt").write_text("\n".join(calendar.strftime("%F")))
    (store / "instruments").mkdir()
    for name, spans in lists.items():
        spans.to_csv(store / "instruments" / f"{name}.txt", sep="\t", header=False)
    for symbol, own in bars.set_index("timestamp").groupby("symbol"):
        own = own.assign(vwap=own["amount"] / own["volume"], change=own["close"].pct_change(), factor=1.0)
        days = calendar.slice_indexer(own.index[0], own.index[-1])
        own, place = own.reindex(calendar[days]), store / "features" / symbol.lower()
        place.mkdir(parents=True)
        for field in FIELDS:  # each begins with the place of its first day in the calendar
            np.append(days.start, own[field]).astype("<f4").tofile(place / f"{field}.day.bin")


@contextmanager
def timed(seconds: dict[str, float], step: str) -> Iterator[None]:
    began = time.process_time()
    yield
    seconds[step] = round(time.process_time() - began, 1)


def own_forecast(seconds: dict[str, float]) -> pd.Series:
    with timed(seconds, "features"):
        handler = Alpha158(MARKET, TRAIN[0], TEST[1], fit_start_time=TRAIN[0], fit_end_time=TRAIN[1])

    def table(span: tuple[str, str], use: str) -> pd.DataFrame:
        return handler.fetch(slice(*span), col_set=["feature", "label"], data_key=use)

    with timed(seconds, "fit"):
        parts = (table(span, "learn") for span in (TRAIN, VALIDATION))
        train, valid = (lightgbm.Dataset(p["feature"].to_numpy(), p["label"].iloc[:, 0]) for p in parts)
        stop = lightgbm.early_stopping(PATIENCE, verbose=False)
        model = lightgbm.train(TREES, train, MOST_TREES, [valid], callbacks=[stop])
        test = table(TEST, "infer")
        return pd.Series(model.predict(test["feature"].to_numpy()), test.index)


def read_scores(path: Path) -> pd.Series:
    scores = pd.read_parquet(path).dropna().set_index(["timestamp", "symbol"])["score"]
    return scores.rename_axis(["datetime", "instrument"]).sort_index()


def figures(scores: pd.Series, seconds: dict[str, float]) -> dict[str, Any]:
    """Among the members: its mean daily correlations, and its top 50 against the index, after costs."""
    later = D.features(D.instruments(MARKET), [LABEL], *TEST).swaplevel().sort_index().iloc[:, 0]
    pairs = pd.DataFrame({"score": scores.reindex(later.index), "later": later})
    days = pairs.groupby("datetime")
    found = {
        name: days.apply(lambda day, method=method: day["score"].corr(day["later"], method)).mean()
        for name, method in (("ic", "pearson"), ("rank_ic", "spearman"))
    }
    with timed(seconds, "backtest"):
        strategy = TopkDropoutStrategy(signal=pairs["score"].dropna(), topk=HELD, n_drop=REPLACED)
        report, _ = backtest_daily(
            *TEST, strategy, account=CAPITAL, benchmark=INDEX, exchange_kwargs=EXCHANGE
        )
    excess = risk_analysis(report["return"] - report["cost"] - report["bench"])["risk"]
    found |= {"excess_return": excess["annualized_return"], "information_ratio": excess["information_ratio"]}
    return {name: round(float(value), 4) for name, value in found.items()} | {"cpu_seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scores", type=Path, nargs="+", default=[], metavar="FILE")
    args, seconds = parser.parse_args(), dict[str, float]()
    with tempfile.TemporaryDirectory() as store:
        write_store(args.folder, Path(store))
        qlib.init(provider_uri=store, region="cn", kernels=1)  # one process, so that all its time is counted
        results = {str(path): figures(read_scores(path), {}) for path in args.scores}
        print(json.dumps(results or {"qlib": figures(own_forecast(seconds), seconds)}, indent=2))


if __name__ == "__main__":
    main()
