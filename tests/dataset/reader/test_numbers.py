"""Decimal marks, thousands marks, currencies and cells that are no number."""

import pytest

from agent.errors import DataError, SettingsError
from tests.dataset.reader.samples import read, warned


@pytest.fixture
def priced(save):
    """Reads these closes, with a volume if one is given."""

    def go(closes, separator=",", volume=None, **settings):
        rows = [
            ["date", "close", "volume"],
            *([f"2024-01-{k + 10}", c, volume] for k, c in enumerate(closes)),
        ]
        lines = [separator.join(f'"{cell}"' for cell in row[: 3 if volume else 2]) for row in rows]
        return read(save(lines), **settings)

    return go


@pytest.mark.parametrize(
    "text",
    [
        *("1234.5", "1,234.5", "1.234,5", "1234,5", "1 234,5", "1\u202f234,5", "1'234.5", "1\u2019234.50"),
        *("$1,234.50", "1.234,50 €", "CHF 1'234.50", "R$ 1.234,50", "1234.5 USD", "₹1,234.5", "1 234,5 zł"),
        *("+1234.5", "1.2345e3", "1,2345E+03", "1.2345K", " 1234.5 ", "\uff11\uff12\uff13\uff14.\uff15"),
    ],
)
def test_ways_to_write_a_price(priced, text):
    assert priced([text]).bars.close.tolist() == [1234.5]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("65.59K", 65_590),
        ("1,5M", 1.5e6),
        ("2.1B", 2.1e9),
        ("12,34,567", 1_234_567),
        ("1,234", 1234),
        ("-", 0),
    ],
)
def test_ways_to_write_a_volume(priced, text, value):
    assert priced(["10.5"], volume=text).bars.volume.tolist() == [value]


@pytest.mark.parametrize(
    ("closes", "volume", "expected"),
    [
        (["999", "1,001"], None, [999, 1001]),
        (["999", "1.001"], None, [999, 1001]),
        (["2", "1,999"], None, [2, 1.999]),
        (["1,234", "1,24"], None, [1.234, 1.24]),
        (["0,999", "1,001"], None, [0.999, 1.001]),
        (["110.123", "110.125"], None, [110.123, 110.125]),
        (["71,500", "71,600"], "1,234,567", [71_500, 71_600]),
        (["71.500", "71.600"], "12,5M", [71_500, 71_600]),
    ],
)
def test_three_digits_after_a_mark_are_settled_by_the_rest(priced, closes, volume, expected):
    assert priced(closes, volume=volume).bars.close.tolist() == expected


def test_a_comma_that_nothing_settles(priced):
    closes = ["1,234", "1,235"]
    with pytest.raises(DataError, match=r"1,234 could have a decimal comma.*--data.decimal"):
        priced(closes)
    assert priced(closes, decimal="point").bars.close[0] == 1234
    assert priced(closes, decimal="comma").bars.close[0] == 1.234
    with_semicolons = priced(closes, ";")
    assert with_semicolons.bars.close[0] == 1.234
    assert warned(with_semicolons, "--data.decimal")
    with pytest.raises(SettingsError, match="point or comma"):
        priced(closes, decimal="dot")


@pytest.mark.parametrize("text", ["", "null", "NaN", "n/a", "#DIV/0!", "-", "inf"])
def test_a_missing_price_drops_its_row(priced, text):
    reading = priced(["10.5", text, "10.75"])
    assert (reading.bars.close.tolist(), reading.rows_dropped) == ([10.5, 10.75], 1)
    assert warned(reading, "Dropped 1 row", "line 3")


@pytest.mark.parametrize("text", ["about 10.6", "10,6", "10.6.1", "1O.6", "10.6 10.7"])
def test_a_garbled_price_is_refused(priced, text):
    with pytest.raises(DataError, match=r"line 3: .* in close is not a number"):
        priced(["10.5", text, "10.75"])


@pytest.mark.parametrize(
    ("text", "kind"), [("0", "zero"), ("-37.63", "negative"), ("($37.63)", "negative"), ("1e300", "out")]
)
def test_an_impossible_price_is_refused_unless_left_out(priced, text, kind):
    with pytest.raises(DataError, match=f"line 3: .* in close is {kind}"):
        priced(["10.5", text, "10.75"])
    assert priced(["10.5", text, "10.75"], start="2024-01-12").bars.close.tolist() == [10.75]


def test_thirty_seconds_are_not_taken_for_thousands(priced):
    with pytest.raises(DataError, match="32nds"):
        priced([f"110'{k:02}5" for k in range(20)])
