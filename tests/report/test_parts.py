"""The parts of a published report: doubts, the account, horizons and instruments."""

import re

import numpy as np
import pytest

from agent.io.formats import MISSING
from agent.report.account import _flows, _months
from agent.report.axes import Axis
from agent.report.charts import Heatmap, Ranking
from agent.report.curves import averaged, equity_chart
from agent.report.horizons import by_horizon
from agent.report.instruments import MAP_COLUMNS, exposure_map, instrument_section
from agent.report.page import with_symbol
from agent.report.results import fill_note
from tests.report import studies
from tests.report.test_report import MARKUP, Parsed


def page(result):
    return (result.folder / "report.html").read_text(encoding="utf-8")


def opening(result):
    """The text above the headline figures."""
    return Parsed(page(result).partition('<dl class="tiles">')[0]).text


def remarks(result):
    """The text of the advice, the doubts and the notes, which follow the equity curve."""
    return Parsed(page(result).partition('<section id="notes">')[2].partition("</section>")[0]).text


@pytest.mark.parametrize("kind", studies.KINDS)
def test_every_kind_of_result_reads_cleanly(made, kind):
    result = made(kind)
    assert not re.search(r"\b(nan|inf|None)\b", page(result) + repr(result) + result._repr_html_())
    assert result.summary["findings"]["advice"]["text"] in remarks(result)
    *_, command, blank, verdict = repr(result).splitlines()
    assert (command.split()[0], blank, verdict) == ("isv-agent", "", result.summary["sentence"])
    assert "<script" not in page(result) and len(page(result)) < 300_000


def test_closes_that_are_hours_apart_are_one_bar_of_the_year(made):
    assert re.search(r"annualised by 36\d bars a year", page(made("universe")))  # it has 700 stamps a year


def test_a_blocking_doubt_opens_the_page_with_its_remedy(made):
    (doubt,), text = made("doubted").summary["doubts"], opening(made("doubted"))
    assert text.count(doubt["sentence"]) == 1 and doubt["remedy"] in text
    assert (
        repr(made("doubted")).count(doubt["sentence"]) == repr(made("doubted")).count("ordinary candles") == 1
    )
    assert "Doubtful data" in text and "heikin_ashi" in text


def test_a_mended_doubt_is_said_once_with_the_fill_in_force(made):
    (doubt,), text = made("closes").summary["doubts"], remarks(made("closes"))
    assert doubt["sentence"] not in opening(made("closes"))
    assert text.count(doubt["sentence"]) == 1 and doubt["remedy"] in text
    assert repr(made("closes")).count("only closes") == 1 and doubt["sentence"] not in repr(made("closes"))
    assert "Orders fill at the next close (market.fill=next_close)" in text


def test_what_was_waived_and_assumed_is_in_the_notes(made):
    text = opening(made("one")) + remarks(made("one"))
    assert "XYZ · bars.csv" in text and "waives doubts of renko" in text and "data.adjusted=splits" in text


def test_instruments_that_fill_differently_are_counted():
    fills = dict(zip("ABC", ({"fill": f} for f in ("next_close", "next_open", "next_open")), strict=True))
    assert fill_note({"instruments": fills}) == (
        "Orders fill at the next open in 2 instruments, and at the next close in 1 instrument."
    )


@pytest.mark.parametrize(
    ("title", "symbols", "shown"),
    [
        ("spy_1d.csv", ["spy_1d"], "spy_1d.csv"),
        ("SPY_1d.csv", ["SPY"], "SPY_1d.csv"),
        ("DATA.csv", ["A"], "A · DATA.csv"),
        ("Built-in", [""], "Built-in"),
        ("all.csv", ["A", "B"], "all.csv · 2 instruments"),
    ],
)
def test_the_title_names_the_symbol_once(title, symbols, shown):
    assert with_symbol(title, symbols) == shown


def test_an_agent_that_never_trades_has_no_interval(made):
    assert "0.00 to 0.00" not in page(made("idle")) + repr(made("idle"))
    assert "it never traded" in page(made("idle"))


def test_ruin_shows_no_ratio_and_outgrowing_no_total(made):
    assert f"Sharpe ratio{MISSING}it was ruined" in Parsed(page(made("ruined"))).text
    lost = made("ruined").summary  # its last fee was more than it had, so adding that back would show a gain
    assert lost["stress"]["before_costs"]["total_return"] is None and lost["account"]["gross"] is None
    assert f"Total return{MISSING}too large to state" in Parsed(page(made("outgrown"))).text


def test_the_flows_shown_add_up_to_the_net_return(made):
    *flows, net = (length for _, length, _ in _flows(made("universe").summary["account"]).rows)
    assert sum(flows) == pytest.approx(net) and np.count_nonzero(flows) == 3  # gross, fees and carry
    assert net == pytest.approx(
        made("universe").returns.mean() * made("universe").summary["test"]["bars_per_year"]
    )


def test_a_year_compounds_its_months():
    table = _months({"2020-11": 0.1, "2020-12": -0.5, "2021-01": 0.2, "2022-01": None})
    assert table.headers == ["", "Year", "Jan", "Nov", "Dec"]
    assert table.rows == [
        ["2020", "-45.0%", "", "+10.0%", "-50.0%"],
        ["2021", "+20.0%", "+20.0%", "", ""],
        ["2022", MISSING, MISSING, "", ""],
    ]


def test_a_horizon_earns_its_return_times_its_capital_and_its_folds_bars():
    rows = [(0, 1, 0.5, 0.2), (0, 4, 0.5, -0.4), (1, 4, 1.0, 0.1), (2, 4, 1.0, None)]
    summary = {
        "folds": [{"judged_bars": 100}, {"judged_bars": 300}],
        "intervals": [
            dict(zip(("fold", "interval", "weight", "mean_return"), row, strict=True)) for row in rows
        ],
    }
    assert by_horizon(summary) == {1: pytest.approx((0.125, 0.025)), 4: pytest.approx((0.875, 0.025))}


def test_a_portfolio_has_a_map_and_no_price(made):
    text = Parsed(page(made("universe"))).text
    for part in ("Exposure by instrument", "Gain by instrument", "Gain by group", "it has 12 bars"):
        assert part in text
    assert ">Close<" not in page(made("universe")) and ">Close<" in page(made("one"))
    assert "survivorship" in remarks(made("wide"))


def test_a_model_without_seeds_is_called_by_its_kind_and_shows_its_forecast(made):
    text = Parsed(page(made("ridge"))).text
    assert "Agent" not in text + repr(made("ridge")) and "Kelly cap" not in text and "0 seeds" not in text
    for part in ("Ridge", "Information ratio", "Rank IC by horizon", "Decay a bar"):
        assert part in text


def test_the_instruments_gains_are_the_accounts_return(made):
    summary = made("universe").summary
    assert sum(one["gain"] for one in summary["instruments"].values()) == pytest.approx(
        summary["account"]["net"]
    )


def test_each_baseline_has_a_style_of_its_own():
    names = ("buy_and_hold", "equal_risk_long", "momentum", "ridge", "mlp")
    chart = equity_chart(np.ones(3), dict.fromkeys(names, np.ones(3)), Axis(), ())
    assert len({series.style for series in chart.series}) == 6


def cells(markup, shape):
    """A heat map's values, read back from its paths."""
    values = np.zeros(shape)
    for tone, strength, path in re.findall(r'cells (\w+)" stroke-opacity="([\d.]+)" d="([^"]+)', markup):
        x = y = 0
        for across, down, length in re.findall(r"m(-?\d+) (\d+)h(\d+)", path):
            x, y = x + int(across) + int(length), y + int(down)
            values[y, x - int(length) : x] = float(strength) * (1 if tone == "gain" else -1)
    return values


def test_the_map_draws_each_cell_where_it_belongs():
    values = np.random.default_rng(0).integers(-4, 5, (7, 30)) / 4
    drawn = Heatmap(values, "abcdefg", "", Axis(low=0, high=29), ("", "")).__html__()
    np.testing.assert_array_equal(cells(drawn, values.shape), values)


@pytest.mark.parametrize(("count", "rows"), [(5, 5), (80, 80), (500, 41)])
def test_the_map_stays_small(count, rows):
    instruments = {f"S{k}": {"group": None, "gain": k} for k in range(count)}
    noise = averaged(np.random.default_rng(0).normal(size=(1000, count)), MAP_COLUMNS)[0].T
    drawn = exposure_map(instruments, noise, Axis(low=0, high=999))
    assert len(drawn.labels) == rows and f"S{count - 1}" in drawn.labels and len(drawn.__html__()) < 100_000


def test_instruments_that_were_never_held_share_one_row_of_the_map():
    instruments = {symbol: {"group": None, "gain": 0} for symbol in "ABCD"}
    exposure = np.array([[0, 0], [0.5, -1], [0, 0], [0, 0]])
    drawn = exposure_map(instruments, exposure, Axis(low=0, high=1))
    assert drawn.labels == ["B", "3 others"] and drawn.values.tolist() == [[0.5, -1], [0, 0]]


def test_a_loss_points_left_of_zero():
    bars = re.findall(
        r"margin-left:([\d.]+)%;width:([\d.]+)%", Ranking([("a", 3, ""), ("b", -1, "")]).__html__()
    )
    assert bars == [("25.0", "75.0"), ("0.0", "25.0")]


def test_symbols_and_groups_stay_text(made):
    instruments = {
        MARKUP + symbol: one | {"group": MARKUP + symbol}
        for symbol, one in made("universe").summary["instruments"].items()
    }
    pieces = [
        *instrument_section({"instruments": instruments, "account": {"ruined": False}}).pieces,
        exposure_map(instruments, np.ones((5, 9)), Axis()),
    ]
    for piece in pieces:
        parsed = Parsed(str(piece.__html__()))
        assert MARKUP in parsed.text and not {"script", "b"} & {tag for tag, _ in parsed.tags}
