"""A command among full disks, closed streams and hostile names."""

import json
import os
import shutil
import sys

import pandas as pd
import pytest

import agent
from agent.cli.commands import _print_csv
from agent.io.outputs import csv_bytes
from agent.io.progress import printable
from tests.helpers import TINY, bars_frame, command, flags, refusal, start

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and file names")
HOSTILE, SPELT = "caf\udce9\x1b[2J\nforged", r"caf\xe9\x1b[2J\x0aforged"


def files_up_to(size):
    import resource

    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))  # Python ignores SIGXFSZ


@linux_only
@pytest.mark.parametrize(("name", "unbuffered"), [("predict", "1"), ("--version", "1"), ("--version", "")])
def test_output_that_is_cut_short_is_an_error(name, unbuffered, run, bars_file, tmp_path):
    line, room = ([name, run, bars_file], 20_000) if name == "predict" else ([name], 5)
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"}
    with (
        (tmp_path / "out").open("w") as out,
        start(*line, stdout=out, env=environment, preexec_fn=files_up_to(room)) as process,
    ):
        assert process.communicate()[1] == "Error: [Errno 27] File too large\n"
    assert (process.returncode, (tmp_path / "out").stat().st_size) == (2, room)


@linux_only
def test_with_stderr_closed_no_message_joins_the_results():
    with start("inspect", "absent.csv", preexec_fn=lambda: os.close(2)) as process:
        assert (process.communicate()[0], process.returncode) == ("", 2)


@linux_only
def test_after_a_full_disk_a_backtest_can_be_tried_again(run, tmp_path):
    import resource

    bars, out = bars_frame(1800), tmp_path / "out"
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    agent.backtest(run, bars, tmp_path / "roomy")
    largest = max(path.stat().st_size for path in (tmp_path / "roomy").iterdir())
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest - 1, before[1]))
    try:
        with pytest.raises(agent.RunError, match="Cannot write"):
            agent.backtest(run, bars, out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert set(os.listdir(out)) <= {".lock", ".backtest"}
    assert agent.backtest(run, bars, out).summary == json.loads((out / "summary.json").read_text())


@linux_only
def test_hostile_names_stay_text_everywhere(bars_file, tmp_path):
    data, run = shutil.copy(bars_file, tmp_path / f"{HOSTILE}.csv"), tmp_path / HOSTILE
    for line in (
        ["inspect", data],
        ["train", data, "--out", run, *flags(TINY)],
        ["train", "--out", run, "--resume"],
        ["backtest", run, data, "--out", run / "again"],
    ):
        ended = command(*line)
        shown = (ended.out + ended.err).encode()
        assert ended.code == 0 and b"\x1b" not in shown and b"\nforged" not in shown, ended
    result = agent.open_run(run)
    assert result.summary["data"]["name"] == f"{SPELT}.csv" and len(result.equity)
    assert SPELT in (run / "report.html").read_text(encoding="utf-8")
    json.dumps(result.summary, ensure_ascii=False).encode()


@pytest.mark.parametrize(
    "line", [["inspect", HOSTILE], ["isv", HOSTILE], ["isv", f"--{HOSTILE}"], [HOSTILE]], ids=ascii
)
def test_a_refusal_quotes_a_name_harmlessly(line):
    said = refusal(*line).encode()
    assert b"\x1b" not in said and b"forged" in said
    assert not any(b"forged" in row and b"caf" not in row for row in said.splitlines())


@pytest.mark.parametrize(
    ("symbol", "printed"),
    [("A\x1b[2J\n", r"A\x1b[2J\x0a"), ("@ES", "@ES"), ("+CL#", "+CL#"), ("@SUM(A1)", "'@SUM(A1)")],
)
def test_a_printed_ticker_is_as_it_is_and_other_symbols_are_harmless(symbol, printed, capsys):
    _print_csv(pd.DataFrame({"symbol": [symbol]}))
    assert capsys.readouterr().out == f"symbol\n{printed}\n"


def test_the_help_of_explain_lists_only_what_it_takes_and_whose_defaults_apply():
    shown = command("explain", "--help").out
    assert "--data.join " in shown and "join_delay" not in shown and "the run's own settings" in shown


def test_ordinary_text_is_left_alone():
    assert printable("é 株 \\ 'a'\u202e\u2028") == "é 株 \\ 'a'\\u202e\\u2028"
    names = pd.Series(["株", "caf\udce9"], dtype=object)
    assert csv_bytes(pd.DataFrame({"symbol": names})).decode() == "symbol\n株\ncaf\\xe9\n"


@pytest.mark.parametrize("name", ["summary.json", "run.json"])
def test_a_changed_digit_in_a_runs_json_is_noticed(name, run, tmp_path):
    path = shutil.copytree(run, tmp_path / "run") / name
    path.write_text(path.read_text().replace("1500", "1501", 1))
    assert f"{name} is damaged" in refusal("train", "--out", path.parent, "--resume")


def test_a_summary_of_format_1_that_lost_a_key_is_damaged(run, tmp_path):
    path = shutil.copytree(run, tmp_path / "run") / "summary.json"
    summary = json.loads(path.read_text()) | {"format": 1}
    del summary["sentence"]
    (path.parent / "summary.crc32").unlink()
    path.write_text(json.dumps(summary))
    with pytest.raises(agent.RunError, match="damaged"):
        agent.open_run(path.parent)
