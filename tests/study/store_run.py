"""Builds the stored runs that later versions must open: `python -m tests.study.store_run`.

It adds an archive for the current version, and will not replace one: what users have stored does not change.
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import agent
from agent.study.record import Record
from tests.helpers import TINY, bars_frame, checkpoints, flags
from tests.study import accidents

STORED = Path(__file__).with_name("stored")
TRAINED_BARS, ALL_BARS = 1500, 2000
SMALL = TINY | {"train.folds": 1, "model.hidden": 8, "model.replay": 128}
# On so few bars the regularisers would leave a model that never trades.
LIVELY = {"train.steps": 10_000, "isv.weight_decay": 0, "isv.input_sparsity": 0, "isv.hold_floor_gain": 0}


def store_finished(folder, bars):
    """From a DataFrame, so that no path on this computer is stored."""
    run = agent.train(bars[:TRAINED_BARS], folder / "finished", settings=SMALL | LIVELY)
    for unread in ("diag.jsonl", "report.html"):
        (run.folder / unread).unlink()
    predictions = agent.predict(run, bars)
    assert {"long", "short"} <= set(predictions.direction), "a model that never trades would prove little"
    predictions.to_csv(folder / "predictions.csv", index=False)
    predictor = agent.Predictor(run)
    predictor.warm_up(bars[:-1])
    predictor.save(folder / "predictor.json")


def store_unfinished(run, bars, scratch):
    bars[:TRAINED_BARS].to_csv(scratch / "bars.csv", index=False)
    line = ["train", scratch / "bars.csv", "--out", run, *flags(SMALL | {"train.seeds": 1})]
    accidents.suffer(accidents.killed_mid_write, "checkpoint-000003.safetensors", line, scratch / "log")
    checkpoints(run)[0].unlink()
    shutil.rmtree(next(run.glob(".*.partial")))
    record = Record.read(run / "run.json")
    replace(record, data=replace(record.data, path=None)).save(run)


def main():
    archive = STORED / f"{agent.__version__}.zip"
    if archive.exists():
        sys.exit(f"{archive} exists. Raise agent.__version__ first.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / "stored"
        folder.mkdir()
        bars_frame(ALL_BARS).set_index("timestamp").round(5).to_csv(folder / "bars.csv")
        bars = agent.load(folder / "bars.csv")
        store_finished(folder, bars)
        store_unfinished(folder / "unfinished", bars, Path(temporary))
        shutil.make_archive(str(archive.with_suffix("")), "zip", folder)


if __name__ == "__main__":
    main()
