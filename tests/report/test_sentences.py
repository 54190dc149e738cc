import shlex
import typing
from dataclasses import replace

import numpy as np
import pytest

from agent.dataset.doubts import BLOCKS, KINDS, Doubt
from agent.dataset.doubts.doubt import filled_late
from agent.dataset.terms import InstrumentSpec
from agent.evaluation import findings
from agent.evaluation.assessment import Assessment
from agent.evaluation.findings import DATA, NEW, RUN_CONFIG, Command
from agent.report.sentences.advice import command_line
from agent.report.sentences.doubts import doubt_lines, flaw
from agent.report.sentences.monitoring import live_sentence
from agent.report.sentences.notes import note_text
from agent.report.sentences.verdict import conclusion, t_text
from agent.report.summary import summarise
from tests.evaluation.scripted import account, costing, foresight, gapped_bars, study
from tests.report.studies import many

EXAMPLES = {
    float: 0.37,
    int: 7,
    int | None: 7,
    bool: True,
    str: "splits",
    typing.get_type_hints(findings.FoldsInCash)["folds"]: [7],
    typing.get_type_hints(findings.ClosedInHalt)["symbols"]: ["ABC"],
    typing.get_type_hints(findings.BetterBaselines)["sharpes"]: {"ridge": 0.37},
    typing.get_type_hints(findings.MembersDropped)["dropped"]: [(7, 3)],
}


@pytest.mark.parametrize("kind", findings.Note.__subclasses__())
def test_every_note_has_a_sentence_that_names_its_instruments(kind):
    values = {name: EXAMPLES[hint] for name, hint in typing.get_type_hints(kind).items()}
    text = note_text(kind(**values))
    assert text.endswith(".") and ("ABC" in text) == (["ABC"] in values.values())


def test_a_list_of_instruments_that_is_cut_short_says_how_many_there_are():
    assert "68" in note_text(findings.ProfitInFewInstruments(0.75, [f"S{k}" for k in range(68)], 500))


def test_the_sentence_gives_the_main_figures_and_the_costs():
    bars = gapped_bars(600, 1)
    summary = summarise(study(bars, costing(0.4), 1, 1, script=foresight(bars)))
    figures = summary["test"]["sharpe"], summary["evidence"]["t_net"], summary["evidence"]["t_timing"]
    for part in ("Edge found", "240 unseen bars", "0.4 bp", *(f"{figure:.2f}" for figure in figures)):
        assert part in summary["sentence"]


@pytest.mark.parametrize("reason", findings.Reason)
def test_the_longest_verdict_is_under_60_words(reason):
    """A universe that pays spread and funding, and whose first bars were tuned on."""
    terms = dict.fromkeys(("S000", "S001"), InstrumentSpec())
    bars = [replace(one, spread=np.full(300, 1e-4), funding=np.full(300, 1e-5)) for one in many(2, 300)]
    tested = account(bars, costing(1), np.ones((300, 2)), terms)
    result = Assessment(tested, tested, None, {}, {}, verdict_from=100)
    vars(result)["free_shorts"] = findings.FreeShorts(0.02)
    may_be_doubted = reason.too_large or reason is findings.Reason.DOUBTFUL_DATA
    for kind in KINDS if may_be_doubted else [None]:
        doubt = kind and Doubt(kind, "What was seen, at length.", "", BLOCKS)
        vars(result)["verdict"] = findings.Verdict(
            reason, findings.Evidence(1, 1, 5), doubt, "2021", -0.1, 0.1, findings.Tries(["other"], 0.5, 0.5)
        )
        assert len(str(conclusion(result)).split()) < 60


def test_an_account_that_stayed_in_cash_is_said_to_have(made):
    assert "never held" in made("idle").summary["sentence"]


def test_a_test_that_never_traded_sets_no_range_for_later_bars():
    live = {"bars": 50, "total_return": 0.1, "outcome": "above", "expected_low": 0.0, "expected_high": 0.0}
    assert "no range" in live_sentence(live, "the model", False, ())


def test_every_kind_of_doubt_is_said_in_plain_words():
    assert [kind for kind in KINDS if flaw(Doubt(kind, "", "", BLOCKS)) == kind] == []


def test_a_mended_doubt_takes_one_short_line_however_many_instruments_have_it():
    doubts = [filled_late("closes_only", "Long evidence.", "Long advice.", f"S{k}") for k in range(40)]
    (line,) = doubt_lines(doubts)
    assert "40 instruments" in line and "next close" in line and "Long" not in line and len(line) < 100


def test_a_t_that_missed_is_never_printed_as_the_threshold():
    assert [t_text(t) for t in (1.999, 2.0, -1.999)] == ["1.99", "2.00", "-2.00"]


def test_paths_reach_the_command_as_they_are():
    paths = {RUN_CONFIG: "my runs/it's $HOME/config.yaml", DATA: "-RUN;`x`.csv"}
    command = Command("train", (DATA, "--config", RUN_CONFIG, "--out", NEW), {"data.close_column": "a b"})
    assert shlex.split(command_line(command, paths))[2:] == [
        *("./-RUN;`x`.csv", "--config", paths[RUN_CONFIG], "--out", "NEW", "--data.close_column=a b")
    ]
