import errno
import json
import os
import signal

import numpy as np
import pytest
from safetensors import safe_open

from agent.errors import RunError
from agent.io import storage
from agent.io.checkpoints import FORMAT, Checkpoints
from agent.io.interrupts import deferred_stop
from agent.io.storage import (
    DamagedFileError,
    array_format,
    atomic,
    read_arrays,
    read_json,
    write_arrays,
    write_files,
    write_json,
)
from tests.helpers import checkpoints

ARRAYS = {
    "turned": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    "single": np.array(2**60),
    "empty": np.zeros((0, 3)),
    "mask": np.array([True, False]),
}


def test_arrays_and_facts_come_back_exactly(tmp_path):
    write_arrays(tmp_path / "a", 1, ARRAYS, {"step": 3})
    arrays, facts = read_arrays(tmp_path / "a", 1)
    assert facts == {"step": 3}
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)


def test_an_array_file_is_as_readable_as_any_other(tmp_path):
    write_arrays(tmp_path / "a", 1, ARRAYS, {})
    (tmp_path / "b").touch()
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "b").stat().st_mode


def test_every_flipped_or_missing_byte_is_caught(tmp_path):
    path = tmp_path / "a"
    write_arrays(path, 1, ARRAYS, {"step": 3})
    whole = path.read_bytes()
    for place in range(len(whole)):
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (flipped, whole[:place]):
            path.write_bytes(damaged)
            with pytest.raises(DamagedFileError):
                read_arrays(path, 1)


def test_a_newer_format_is_refused_and_not_taken_for_damage(tmp_path):
    write_arrays(tmp_path / "checkpoint-000001.safetensors", 99, ARRAYS, {})
    write_json(tmp_path / "a.json", {"format": 99})
    for read in (
        lambda: Checkpoints(tmp_path).latest(pytest.fail),
        lambda: read_json(tmp_path / "a.json", 1),
    ):
        with pytest.raises(RunError, match=r"format 99.*Upgrade"):
            read()


def test_a_full_disk_is_named_and_the_old_file_stays(tmp_path):
    path = tmp_path / "a"
    path.write_text("old")
    with pytest.raises(RunError, match="the disk is full"), atomic(path) as partial:
        partial.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert (os.listdir(tmp_path), path.read_text()) == (["a"], "old")


def test_equal_arrays_give_equal_bytes_that_safetensors_reads(tmp_path):
    facts = {"name": 'é "\\ \x7f\n'}
    for number in range(12):  # three keys have six orders
        write_arrays(tmp_path / str(number), 2, ARRAYS, facts)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    with safe_open(tmp_path / "0", "numpy") as file:
        assert json.loads(file.metadata()["facts"]) == facts
        np.testing.assert_array_equal(file.get_tensor("turned"), ARRAYS["turned"])
    assert array_format(tmp_path / "0") == 2


def test_no_changed_byte_of_a_json_file_changes_what_is_read(tmp_path):
    path, content = tmp_path / "a.json", {"format": 2, "sharpe": -1.25, "names": ["é", None], "by": {"7": 10}}
    write_json(path, content)
    whole = path.read_bytes()
    assert read_json(path, 2) == content
    for place in range(len(whole)):
        for byte in {whole[place] ^ 1, whole[place] ^ 128, *b"13x"} - {whole[place]}:
            path.write_bytes(whole[:place] + bytes([byte]) + whole[place + 1 :])
            with pytest.raises(RunError, match="damaged"):
                read_json(path, 2)
    path.write_bytes(whole.replace(b"\n", b"\r\n"))
    assert read_json(path, 2) == content


def test_only_json_of_format_1_may_lack_a_checksum(tmp_path):
    path = tmp_path / "a.json"
    path.write_text('{"format": 1, "checksum": "its own"}')
    assert read_json(path, 2) == {"format": 1, "checksum": "its own"}
    for text in ('{"format": 2}', '{"format": 0}', '{"format": "1"}', "[]", "[" * 100_000):
        path.write_text(text)
        with pytest.raises(DamagedFileError):
            read_json(path, 2)


def test_a_set_of_files_is_written_whole_or_not_at_all(tmp_path, monkeypatch):
    files, syncs = {"a": b"1", "b": "é", "c": "3"}, []
    monkeypatch.setattr(storage, "_sync", syncs.append)
    write_files(tmp_path, files)
    assert [(tmp_path / name).read_bytes() for name in files] == [b"1", "é".encode(), b"3"]
    for failing in range(len(syncs)):
        left = iter(range(failing))

        def fill_up(_, left=left):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(storage, "_sync", fill_up)
        (folder := tmp_path / str(failing)).mkdir()
        with pytest.raises(RunError, match="the disk is full"):
            write_files(folder, files)
        assert not os.listdir(folder)


def test_a_damaged_checkpoint_never_displaces_a_whole_one(tmp_path):
    first = Checkpoints(tmp_path)
    for step in (1, 2, 3):
        first.save(ARRAYS, {"step": step})
    checkpoints(tmp_path)[-1].write_bytes(b"")
    second, said = Checkpoints(tmp_path), []
    assert second.latest(said.append)[1] == {"step": 2}
    assert "000003.safetensors is damaged" in said[0]
    second.save(ARRAYS, {"step": 4})
    assert [read_arrays(path, FORMAT)[1]["step"] for path in checkpoints(tmp_path)] == [2, 4]


@pytest.fixture
def interruptible():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(("presses", "expected"), [(1, ["saved"]), (2, [])])
def test_ctrl_c_waits_for_the_save_unless_it_is_pressed_again(interruptible, presses, expected):
    done = []
    with pytest.raises(KeyboardInterrupt), deferred_stop():
        for _ in range(presses):
            signal.raise_signal(signal.SIGINT)
        done.append("saved")
    assert done == expected
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
