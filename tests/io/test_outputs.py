import csv
import io

import numpy as np
import pandas as pd
import pytest

from agent.io.outputs import as_datetimes, csv_bytes, plain
from tests.evaluation.scripted import START


def cells(frame):
    return list(csv.reader(io.StringIO(csv_bytes(frame).decode(), newline="")))


def test_floats_keep_every_bit():
    values = np.random.default_rng(0).standard_normal(200) * 10.0 ** np.arange(-100, 100)
    assert [float(row[0]) for row in cells(pd.DataFrame({"x": values}))[1:]] == values.tolist()


@pytest.mark.parametrize(
    ("offset", "utc", "stamp"),
    [
        (0, True, "2021-01-04T00:00:00Z"),
        (0, False, "2021-01-04T00:00:00"),
        (250_000_000, True, "2021-01-04T00:00:00.250Z"),
        (1, False, "2021-01-04T00:00:00.000000001"),
    ],
)
def test_stamps_are_the_bars_own_in_iso_8601(offset, utc, stamp):
    frame = pd.DataFrame({"timestamp": as_datetimes(np.array([START + offset]), utc), "fold": [0]})
    assert csv_bytes(frame).decode() == f"timestamp,fold\n{stamp},0\n"


@pytest.mark.parametrize("text", ["=1+1", "+SUM(A1)", "-2+3", "@name", "\t1", "  =A1", '=A1&",",B1'])
def test_text_that_a_spreadsheet_would_run_stays_text(text):
    assert cells(pd.DataFrame({text: [text], "n": [-1.5]})) == [[f"'{text}", "n"], [f"'{text}", "-1.5"]]


@pytest.mark.parametrize("text", ["BTC-USD", "-1.5e-3", 'a "b", c', "two\nlines", "日経"])
def test_other_text_comes_back_unchanged(text):
    assert cells(pd.DataFrame({"symbol": [text]})) == [["symbol"], [text]]


def test_escape_codes_are_spelt_out():
    assert cells(pd.DataFrame({"a\x1b": ["b\x1b[2J\x9b"]})) == [[r"a\x1b"], [r"b\x1b[2J\x9b"]]


def test_missing_values_are_empty_cells():
    frame = pd.DataFrame({"x": [np.nan], "t": pd.to_datetime([None]), "s": [None], "n": [1]})
    assert cells(frame)[1] == ["", "", "", "1"]
    assert cells(frame[:0]) == [["x", "t", "s", "n"]]


def test_plain_gives_json_types_only():
    value = {"a": np.float32(0.5), "b": (np.inf, np.nan), "c": np.array([[1, 2]]), "d": np.bool_(True)}
    assert plain(value) == {"a": 0.5, "b": [None, None], "c": [[1, 2]], "d": True}
    assert type(plain(np.int64(1))) is int
