"""Side files, terms and positions, as people save them."""

import json

import numpy as np
import pandas as pd
import pytest

from agent.dataset.reader import ReadOptions, read_bars
from agent.dataset.reader.keyed import read_positions
from agent.dataset.reader.side import read_side_file
from agent.dataset.reader.zones import NO_TIME, timestamp_in_utc
from agent.dataset.terms import InstrumentSpec, read_terms, terms_from_json, terms_to_json
from agent.errors import DataError
from tests.dataset.reader.samples import DATA, needs_data


def ns(*stamps):
    return [pd.Timestamp(stamp).value for stamp in stamps]


def test_a_side_file_from_fred(save):
    path = save(["DATE,DGS10", "2024-01-17,4.1", "2024-01-16,-0.5", "2024-01-15,."])
    side = read_side_file(path, ["dgs10", "other"])
    assert side.time.tolist() == ns("2024-01-15", "2024-01-16", "2024-01-17")
    assert (side.utc, side.dated, side.releases, side.symbols) == (False, True, [], None)
    np.testing.assert_equal(side.columns, {"dgs10": [np.nan, -0.5, 4.1]})
    assert side.offered == ["DGS10"]
    assert read_side_file(save(["DGS10,DATE", "4.1,2024-01-17"]), ["DGS10"]).columns["DGS10"].tolist() == [
        4.1
    ]


def test_a_side_file_with_symbols_and_times_of_publication(save):
    lines = ["Zahlen", "", "known_at;Datum;Symbol;Größe", "2024-02-14 13:30Z;31.01.2024;0700;1,5"]
    side = read_side_file(save("\r\n".join([*lines, ";29.02.2024;NA;2,25\r\n"]).encode("utf-16")), ["Größe"])
    assert side.time.tolist() == ns("2024-01-31", "2024-02-29")
    (release,) = side.releases
    assert release.time.tolist() == [*ns("2024-02-14 13:30"), NO_TIME]
    assert (release.utc, release.dated.any()) == (True, False)
    assert (side.symbols.tolist(), side.columns["Größe"].tolist()) == (["0700", "NA"], [1.5, 2.25])


def test_a_side_file_takes_the_bars_settings_only_for_what_it_leaves_open(save):
    options = ReadOptions(day_first=True, time_column="Zeit", timezone="Asia/Tokyo")
    assert read_side_file(save(["date,x", "01/13/2024,1"]), ["x"], options).time.tolist() == ns("2024-01-13")
    assert read_side_file(save(["date,x", "01/02/2024,1"]), ["x"], options).time.tolist() == ns("2024-02-01")


@pytest.mark.parametrize("row", ["2024-01-17,high,", "2024-01-32,1,", "2024-01-17,1,soon"])
def test_a_bad_row_of_a_side_file_is_named(save, row):
    with pytest.raises(DataError, match="line 4"):
        read_side_file(save(["date,x,known_at", "2024-01-15,1,2024-01-16", "2024-01-16,2,", row]), ["x"])


TERMS = {
    "NULL": InstrumentSpec(group="a, b", fee_bps=0.5, carry_long=0.05, multiplier=1250, funded=False),
    "0700": InstrumentSpec(fee_bps=2),
    "None": InstrumentSpec(),
}


@pytest.mark.parametrize(
    "content",
    [
        "symbol,group,fee_bps,carry_long,multiplier,funded\n"
        'NULL,"a, b",0.5,5%,"1,250",FALSE\n0700,,2\nNone\n',
        "sep=;\nMy terms\n\n;Symbol;Group;Fee (bps);Carry long;Multiplier;Funded;\n"
        ';NULL;a, b;0,5;0,05;1.250;no;\n;="0700";;2 bp;;;;\n;None;;;;;;\n;;;;;;;\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_terms_as_spreadsheets_save_them(save, content, encoding):
    assert read_terms(save(content.encode(encoding))) == TERMS


@pytest.mark.parametrize(("written", "symbol"), [("=cmd|A1", "=cmd|A1"), ('="0700"', "0700"), ("=07", "07")])
def test_bars_and_terms_spell_a_symbol_alike(save, written, symbol):
    bars = save(["date,symbol,close", *(f"2024-01-{day},{written},{day}" for day in range(10, 20))])
    assert read_bars(bars).bars.symbol == symbol
    assert list(read_terms(save(["symbol,lot", f"{written},1"]))) == [symbol]


def test_a_group_has_one_spelling(save):
    assert {own.group for own in read_terms(save(["symbol,group", "A,Bonds", "B,bonds"])).values()} == {
        "Bonds"
    }


def test_terms_from_a_frame_a_workbook_and_json(tmp_path):
    stored = json.loads(json.dumps(terms_to_json(TERMS)))
    frame = pd.DataFrame(list(stored.values()), pd.Index(stored, name="symbol"))
    frame.to_excel(tmp_path / "terms.xlsx", startrow=2)
    assert terms_from_json(stored) == read_terms(frame) == read_terms(tmp_path / "terms.xlsx") == TERMS


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["symbol,lot", "A,1", ",2"], "line 3: the symbol is missing"),
        (["symbol,lot", "A,1", "", "A,1"], "line 4: the symbol 'A' is repeated"),
        (["symbol,fees", "A,1"], "line 1: the column 'fees' is unknown"),
        (["symbol,lot", "A,1", "B,0"], "line 3: '0' in lot must be above 0"),
        (["symbol,lot", "A,many"], "line 2: 'many' in lot is not a number"),
        (["symbol,lot", "A,inf"], "line 2: 'inf' in lot is not a number"),
        (["symbol,fee_bps", "A,0.05%"], "line 2: .* 5 basis points"),
        (["symbol,fee_bps", "A,0,5"], "line 2: the row has more fields"),
        (["symbol,funded", "A,perhaps"], "line 2: .* true or false"),
        (["name,lot", "A,1"], "no header with a column `symbol`"),
    ],
)
def test_bad_terms_are_refused_by_row(save, lines, cause):
    with pytest.raises(DataError, match=cause):
        read_terms(save(lines))


@needs_data
@pytest.mark.parametrize("name", ["futures", "etfs"])
def test_real_terms(name):
    path = DATA / "universes" / f"{name}_terms.csv"
    expected = pd.read_csv(path, index_col="symbol").to_dict("index")
    assert terms_to_json(read_terms(path)) == expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["Symbol,Units,Note", 'NA,"1,200",x', 'null,"(3,000)",'], {"NA": 1200, "null": -3000}),
        (["symbol;units", "A;1.200,5", "B;\u22127"], {"A": 1200.5, "B": -7}),
        (["symbol\tunits", "7203\t0.125"], {"7203": 0.125}),
        (["symbol,units"], {}),
        (["symbol,units", "E\u0301,5-", "TOTAL,2", "Total,-3", "```"], {"\u00c9": -5, "TOTAL": 2}),
    ],
)
def test_positions(save, lines, expected):
    assert read_positions(save(lines)) == expected


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["symbol,units", "A,1", "A,2"], "line 3: .* repeated"),
        (["symbol,units", "A,"], "line 2: .* empty"),
        (["symbol;units", "A;1.200"], "line 2: .* thousands mark"),
        (["symbol,side,units", "A,Short,5"], "line 2: .* negative units"),
        (["symbol,value", "A,5"], "no column `units`"),
    ],
)
def test_unclear_positions_are_refused(save, lines, cause):
    with pytest.raises(DataError, match=cause):
        read_positions(save(lines))


@pytest.mark.parametrize(("zone", "utc"), [("+0530", "06:30"), ("GMT+2", "10:00"), ("Europe/Paris", "11:00")])
def test_one_stamp_in_a_zone(zone, utc):
    assert [timestamp_in_utc(*ns("2024-01-15 12:00"), zone, "it")] == ns(f"2024-01-15 {utc}")
