"""A run's tables are refused if they were cut or altered, with checksums or, in older runs, without."""

import shutil

import pytest

import agent
from tests.evaluation.scripted import costing
from tests.helpers import refusal
from tests.report import studies
from tests.study.store_run import STORED


def changed_cell(lines, row, column, factor):
    cells = lines[row].split(",")
    cells[column] = repr(float(cells[column]) * factor)
    return [*lines[:row], ",".join(cells) + "\n" * (column == -1), *lines[row + 1 :]]


DAMAGE = {
    "empty": lambda lines: [],
    "cut at a row": lambda lines: lines[:-7],
    "cut in the last number": lambda lines: [*lines[:-1], lines[-1][:-3]],
    "a row missing": lambda lines: lines[:100] + lines[101:],
    "two rows swapped": lambda lines: [*lines[:100], lines[101], lines[100], *lines[102:]],
    "one equity": lambda lines: changed_cell(lines, 100, -1, 1.0001),
    "one exposure": lambda lines: changed_cell(lines, 100, 2, 2),
    "text": lambda lines: [*lines[:100], "a,b,c,d\n", *lines[101:]],
}


@pytest.fixture(scope="module", params=["new", "0.1.0", "0.2.0"])
def original(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    if request.param == "new":
        return studies.published(folder / "finished", studies.BARS, costing(1), folds=1, seeds=1).folder
    shutil.unpack_archive(STORED / f"{request.param}.zip", folder)
    return folder / "finished"


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_equity_table_is_refused(original, copy, damage):
    path = copy / "equity.csv"
    path.write_text("".join(DAMAGE[damage](path.read_text().splitlines(keepends=True))))
    with pytest.raises(agent.RunError, match=r"equity\.csv is damaged"):
        _ = agent.open_run(copy).equity
    assert "equity.csv is damaged" in refusal("compare", original, copy)


def test_every_table_is_refused_if_cut_and_read_with_other_line_ends(original, copy):
    for path in copy.glob("*.csv"):
        whole = path.read_bytes()
        path.write_bytes(whole.replace(b"\n", b"\r\n"))
        assert getattr(agent.open_run(copy), path.stem).equals(getattr(agent.open_run(original), path.stem))
        path.write_bytes(whole[: whole.index(b"\n", len(whole) // 2) + 1])
        with pytest.raises(agent.RunError, match="damaged"):
            getattr(agent.open_run(copy), path.stem)
        path.write_bytes(whole)


@pytest.mark.parametrize("kind", ["universe", "ruined", "outgrown", "idle"])
def test_whole_tables_pass_on_the_summarys_figures_alone(kind, tmp_path):
    run = studies.KINDS[kind](tmp_path / "run")
    (run.folder / "summary.crc32").unlink()
    for name in ("equity", "trades", "positions", "baselines"):
        assert len(getattr(agent.open_run(run), name)) >= (name != "trades")
