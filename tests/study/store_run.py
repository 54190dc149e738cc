"""Builds the stored runs that later versions must open: `python -m tests.study.store_run`.

It adds the current version's archives, and will not replace one: what users have stored does not change.
"""

import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import agent
from agent.io.checkpoints import Checkpoints
from agent.study import fit
from agent.study.record import Record
from agent.training import population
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


def store_sweep(folder, bars, scratch):
    """Stopped with one trial finished and the next half trained, beside the unbroken sweep's trials.csv."""
    (folder / "sweep.yaml").write_text("method: grid\nparameters:\n  isv.gamma: {values: [0.5, 0.7]}\n")
    sweep = partial(agent.sweep, folder / "sweep.yaml", bars, trials=3, group=1)
    settings, save = SMALL | LIVELY | {"train.seeds": 1, "train.steps": 3072}, Checkpoints.save
    # At a temperature of 1, directions that draw the same atom tie, and the processor's last bit chooses.
    settings["isv.temperature_start"] = 0.9
    settings["model.kind"] = "policy"  # a forecast would not trade here, and every trial would score 0
    shutil.copy(sweep(out=scratch / "whole", settings=settings).folder / "trials.csv", folder)

    def save_and_stop(checkpoints, *content):
        save(checkpoints, *content)
        if checkpoints._run.name.startswith("group-000001") and checkpoints.latest(print)[1]["step"]:
            raise KeyboardInterrupt

    with (
        patch.object(Checkpoints, "save", save_and_stop),
        patch.object(fit, "SECONDS_BETWEEN_CHECKPOINTS", 0),
        patch.object(population, "SLICE_TICKS", 12),
        suppress(KeyboardInterrupt),
    ):
        sweep(out=folder / "sweep", settings=settings)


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
        (swept := Path(temporary) / "swept").mkdir()
        store_sweep(swept, bars, Path(temporary))
        shutil.make_archive(str(archive.with_suffix("")), "zip", folder)
        shutil.make_archive(str(STORED / "sweeps" / archive.stem), "zip", swept)


if __name__ == "__main__":
    main()
