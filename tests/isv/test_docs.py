from tests.isv.isv_table import PAGE, current_page


def test_the_isv_table_in_the_docs_is_current():
    assert PAGE.read_text() == current_page(), "Run `python -m tests.isv.isv_table`."
