"""Opens the sweeps and the explanations that 0.1.0 and 0.2.0 stored."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from agent.config import Config
from agent.dataset.doubts import MENDED, ROWS, Action, Doubt
from agent.dataset.execution import ExecutionRules
from agent.dataset.fills import resolve_fill
from agent.dataset.universe import Universe
from agent.io.journal import JOURNAL, Journal
from agent.io.storage import digest, make_folder
from agent.study import upgrade
from agent.study.examine import revisit

_NOT_MENDED = "isv-agent 0.1.0 filled orders there all the same. Train again: this version does not."
# What 0.2.0 filled in for a run of 0.1.0, before it took the digest that names the run in an explanation.
_ADDED_IN_FORMAT_2 = """
train.test_start=null train.learn_to_end=false market.spread_column=null market.funding_column=null
market.fill="next_open" market.terms=null account.netting=false account.target_volatility=null
account.max_leverage=null account.min_order=0.0 account.capital=null account.cash_rate=0.0
account.flat_at=null account.neutral=false data.symbols=[] data.join=[] data.join_delay=[]
data.adjusted="all" data.encoding=null data.trust=["all"] isv.rebalance_band=0.2 isv.max_risk_scale=2.5
isv.ladder_ratio=2 isv.ladder_cost=0.15 isv.ladder_rungs=4 isv.ladder_steps=200 isv.ladder_softness=8.0
isv.crowding_power=1.0 isv.ladder_evidence=5.0 isv.ladder_keep=0.85 isv.ladder_tie=0.98
isv.snapshot_margin=1.0 isv.size_prior_quarter=0.1 isv.size_prior_half=0.2 isv.size_prior_full=0.7
isv.interval=1 isv.reward_scale_response=0.3333333333333333 isv.reward_scale_fall=0.25
isv.reward_scale_rise=1.25 isv.cap_step=1.25 isv.cap_narrow_below=0.25 isv.reward_caps_floor=1.0
isv.hold_reward_caps_floor=0.5
"""


def stopped_group(journal: Journal, first: int, trials: int) -> str | None:
    """The name of the checkpoints, if an earlier release stopped in this group. They have no diagnostics."""
    name = f"trials-{first:06d}-{trials}"
    return name if (journal.folder / "checkpoints" / name).is_dir() else None


def todays_sealed_result(result: Mapping[str, Any]) -> dict[str, Any]:
    """Earlier releases kept a sealed test's conclusion only as a sentence, and 0.1.0 kept no doubts."""
    summary = {**result["summary"]}
    for name, empty in (("doubts", list), ("instruments", dict)):
        summary.setdefault(name, empty())
    return {"conclusion": ["", summary["sentence"]], **result, "summary": summary}


def run_as_explained(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of run.json whose digest names the run in an explanation's journal."""
    fields = {name: value for name, value in stored.items() if name != "format"}
    if stored["format"] > 1:
        return fields
    added = {key: json.loads(text) for key, text in (pair.split("=") for pair in _ADDED_IN_FORMAT_2.split())}
    listed = {"built_in_features": upgrade.stored_features(stored), "terms": {}}
    return fields | listed | {"settings": added | stored["settings"]}


def unheeded_doubts(universe: Universe, execution: ExecutionRules, config: Config) -> list[Doubt]:
    """The doubts about a run of 0.1.0. It mended none, so the bars where it should not have filled stay."""
    doubts = revisit(execution, False, universe, config.updated({"data.trust": ()})).doubts
    (bars,) = universe.instruments
    rule = resolve_fill(bars, doubts)
    rows = tuple(np.flatnonzero(rule.no_trade(bars) | rule.no_open(bars) | (not bars.has_open)).tolist())
    unmended: dict[str, Any] = {
        "effect": ROWS,
        "rows": rows,
        "advice": _NOT_MENDED,
        "action": Action.NOT_MENDED,
    }
    return [replace(doubt, **unmended) if doubt.effect == MENDED else doubt for doubt in doubts]


def move_explanation(out: Path) -> None:
    """0.2.0 kept an explanation's journal in one file, explain.json, with the checkpoints beside it."""
    old, new = Journal(out), Journal(out / JOURNAL)
    if "explain" not in old:
        return
    of, budget, scores = old.read("explain", lambda s: (s["of"], s["budget"], s["scores"]))
    make_folder(new.folder)
    if (checkpoints := out / ".explain-checkpoints").is_dir():
        shutil.move(checkpoints, new.folder / "checkpoints")
    new.write(f"scores-{digest(scores)[:16]}", {"scores": scores})
    new.write("explain", {"of": of, "budget": budget})
    (out / "explain.json").unlink()


def explanation_journal(out: Path) -> Journal:
    """The journal that holds the `explain` entry of the explanation in `out`, wherever its release put it."""
    return Journal(out) if "explain" in Journal(out) else Journal(out / JOURNAL)
