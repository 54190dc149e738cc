"""`isv-agent explain` from end to end: find the run's bars, retrain its study in variants, and say why."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from agent.config import Config
from agent.config.sources import flatten
from agent.config.table import checked
from agent.dataset.universe import Universe
from agent.errors import DataError, RunError, SettingsError
from agent.evaluation.findings import MIN_JUDGED
from agent.explanation.behaviour import behaviour
from agent.explanation.budget import Budget, dataset_bytes
from agent.explanation.causes import VariantResults
from agent.explanation.driver import batches_of, score_batches
from agent.explanation.report import report_html
from agent.explanation.result import Explanation
from agent.explanation.subject import Subject
from agent.explanation.summary import effort_in_words, summarise
from agent.explanation.variants import variants_of
from agent.forecast.kinds import require_parts
from agent.io import folder
from agent.io.journal import JOURNAL, Journal
from agent.io.memory import require_memory
from agent.io.outputs import plain
from agent.io.progress import Observer, printable
from agent.io.storage import digest, json_files, read_json, write_files
from agent.study.connection import check_address
from agent.study.executor import open_executor
from agent.study.record import SIDE_FILES, DataRecord, Record
from agent.study.result import Result
from agent.study.source import Data, load_source
from agent.study.upgrade.journals import (
    explanation_journal,
    move_explanation,
    run_as_explained,
    unheeded_doubts,
)

EFFORT = ("train.steps", "train.seeds", "train.folds")
_OTHER_SETTINGS = ("train.device", *SIDE_FILES)


def explain(
    run: Result,
    data: "Data | None",
    out: Path,
    settings: Mapping[str, object],
    ray: str | None,
    observer: Observer,
    estimator: Any = None,
) -> Explanation:
    """If `out` holds this explanation's beginning, go on from there. estimator: the run's, as fitted."""
    given = _given(settings)
    check_address(ray)
    record = Record.read(Path(run) / folder.RECORD)
    if record is None:
        raise RunError(f"{Path(run)} has no {folder.RECORD}. Give the folder that `train` wrote.")
    require_parts(record.config.kinds, estimator)
    device = Config.of(given).train.device if "train.device" in given else "auto"
    effort = {key: value for key, value in given.items() if key in EFFORT}
    bars, backend = _bars(record, data, given), None
    with ThreadPoolExecutor(2) as pool:  # loading libraries takes seconds, so other work goes on meanwhile
        opening = pool.submit(_subject, run, record, bars, effort)
        if record.config.trains_agent:
            from agent.backend import choose  # only now, so that bad input is refused before torch loads

            backend = choose(device if ray is None else "cpu")
            backend.wake(pool)

    subject = replace(opening.result(), estimator=estimator)
    of = digest(Journal(Path(run)).read("run", run_as_explained), effort)
    if _begun(out, of) and os.path.isfile(out / folder.SUMMARY):
        observer.note(f"{out} is already finished.")
        return Explanation(out, read_json(out / folder.SUMMARY, folder.SUMMARY_FORMAT, beside=True))
    variants, policy = variants_of(subject, run.verdict == "edge"), behaviour(subject, run)
    with open_executor(ray, device, backend, observer) as executor, folder.claim(out):
        begun, journal = _begun(out, of), Journal(out / JOURNAL)
        move_explanation(out)
        budget = Budget.of(subject, len(variants), executor.on_gpu, effort)
        if begun:  # perhaps on another device, whose budget then holds
            budget = journal.read("explain", lambda stored: Budget(**stored["budget"]))
        batches = batches_of(variants, budget)
        needed = (1 + executor.on_gpu) * budget.batch * dataset_bytes(subject)
        require_memory(needed, "Explain a run on fewer bars or instruments.")
        journal.write("explain", {"of": of, "budget": asdict(budget)})
        observer.note(f"Explaining {Path(run)} on {executor}.")
        observer.note(effort_in_words(subject, budget, sum(map(len, batches)), effort))
        results = VariantResults(score_batches(subject, batches, budget, journal, executor))
        summary, conclusion = summarise(subject, run.summary, results, budget, effort)
        summary |= {
            "policy": plain(policy),
            "data": record.data.name,
            "symbols": list(map(printable, subject.dataset.symbols)),
            "warnings": observer.warnings,
        }
        write_files(
            out, {"report.html": report_html(summary, conclusion), **json_files(folder.SUMMARY, summary)}
        )
    return Explanation(out, summary)


def _begun(out: Path, of: str) -> bool:
    """Whether `out` holds the explanation whose run and settings have the digest `of`. Others are refused."""
    journal = explanation_journal(out)
    if "explain" not in journal:
        folder.refuse_overwrite(out, folder.RUN_FILES)
        return False
    if journal.read("explain", lambda stored: stored["of"]) != of:
        raise RunError(f"{out} already explains another run, or with other settings. Give another --out.")
    return True


def _given(settings: Mapping[str, object]) -> dict[str, Any]:
    given = checked(flatten(settings))
    if others := [key for key in given if key not in (*EFFORT, *_OTHER_SETTINGS)]:
        raise SettingsError(
            f"explain takes the run's own {others[0]}. It takes only {', '.join(EFFORT + _OTHER_SETTINGS)}."
        )
    return given


def _bars(record: Record, data: "Data | None", given: Mapping[str, Any]) -> Universe:
    """The very bars that the run was trained and tested on, without any that were sealed or came since."""
    then = record.data
    if data is None and not then.built_in:
        if then.path is None:
            raise DataError("This run was given its bars in memory. Give them again to explain it.")
        if not os.path.exists(then.path):
            raise DataError(
                f"This run was trained on {then.path}, which has gone. Give its new path as DATA."
            )
        data = then.path
    source = load_source(
        data, record.config.updated({k: v for k, v in given.items() if k in SIDE_FILES}), record.terms
    )
    last = np.datetime64(then.last_timestamp.removesuffix("Z"), "ns").astype(np.int64)
    if seen := int(np.searchsorted(source.universe.time, last, side="right")):
        source = replace(source, universe=source.universe.head(seen))
    if (now := DataRecord.of(source)).fingerprint != then.fingerprint:
        raise DataError(
            f"These are not the bars that the run was trained on ({then}; these are {now}, or some values "
            "differ). Give those bars as DATA, or train on these first."
        )
    return source.universe


def _subject(run: Result, record: Record, bars: Universe, effort: Mapping[str, Any]) -> Subject:
    if not bars.several:  # its one instrument may go by another name in another file
        record = replace(record, terms=dict(zip(bars.symbols, record.terms.values(), strict=False)))
    data, doubts = record.prepare(bars)
    if not run.summary["findings"]["bars_checked"]:
        doubts = unheeded_doubts(bars, data.execution, record.config)
    subject = Subject(data, record.config, doubts)
    if len(subject.judged) < MIN_JUDGED:
        raise DataError(
            f"This run's settings were tuned on bars up to {record.config.tuned.last_bar}, and fewer than "
            f"{MIN_JUDGED} come later, so it has no result to explain. Train on later bars."
        )
    _ = Subject(data, record.config.updated(effort)).tested  # it refuses more folds than the bars allow
    return subject
