import shlex
import typing

import pytest

from agent.evaluation import findings
from agent.evaluation.findings import DATA, NEW, RUN_CONFIG, Command
from agent.report.sentences.advice import command_line
from agent.report.sentences.notes import note_text
from agent.report.sentences.verdict import t_text
from agent.report.summary import summarise
from tests.evaluation.scripted import costing, foresight, gapped_bars, study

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


def test_the_sentence_gives_the_main_figures_and_the_costs():
    bars = gapped_bars(600, 1)
    summary = summarise(study(bars, costing(0.4), 1, 1, script=foresight(bars)))
    figures = summary["test"]["sharpe"], summary["evidence"]["t_net"], summary["evidence"]["t_timing"]
    for part in ("Edge found", "240 unseen bars", "0.4 bp", *(f"{figure:.2f}" for figure in figures)):
        assert part in summary["sentence"]


def test_a_t_that_missed_is_never_printed_as_the_threshold():
    assert [t_text(t) for t in (1.999, 2.0, -1.999)] == ["1.99", "2.00", "-2.00"]


def test_paths_reach_the_command_as_they_are():
    paths = {RUN_CONFIG: "my runs/it's $HOME/config.yaml", DATA: "-RUN;`x`.csv"}
    command = Command("train", (DATA, "--config", RUN_CONFIG, "--out", NEW), {"data.close_column": "a b"})
    assert shlex.split(command_line(command, paths))[2:] == [
        *("./-RUN;`x`.csv", "--config", paths[RUN_CONFIG], "--out", "NEW", "--data.close_column=a b")
    ]
