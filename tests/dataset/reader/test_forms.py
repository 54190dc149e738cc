"""The same bars give the same result in whatever form they are saved."""

import pytest

from agent.errors import DataError
from tests.dataset.reader.forms import save_randomly
from tests.dataset.reader.samples import assert_same, read


@pytest.mark.parametrize("seed", range(150))
def test_a_random_form_gives_the_same_bars(seed, tmp_path):
    saved = save_randomly(seed)
    path = saved.write(tmp_path / "data")
    try:
        reading = read(path)
    except DataError as error:
        days = saved.frame.index.normalize().unique()
        assert "--data.day_first" in str(error), saved.choices
        assert len(days) == 1 and days[0].day <= 12, "only a lone date such as 03/09/2023 is truly ambiguous"
        reading = read(path, day_first=saved.choices["date"].startswith("%d"))
    assert_same(reading.bars, saved.frame)
    assert (reading.bars.utc, reading.rows_dropped, reading.duplicates_dropped) == (saved.zoned, 0, 0)
