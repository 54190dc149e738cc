"""A few seconds of the fuzzer, which raises on anything but a sound reading or one of our errors."""

from tests.fuzzing import run_case


def test_damaged_input_is_read_soundly_or_refused(tmp_path):
    outcomes = {run_case(case, tmp_path) for case in range(250)}
    kinds = ("file", "frame", "universe", "side_file", "terms", "positions", "settings")
    assert outcomes == {f"{kind} {end}" for kind in kinds for end in ("read", "refused")}
