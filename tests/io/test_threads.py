import gc
import sys
import threading
import time
import weakref

import pytest

from agent.io.threads import cached_with_owner, in_threads, one_ahead, pipelined, quick_switching


@pytest.mark.parametrize(("items", "stages"), [(5, 1), (5, 3), (2, 4)])
def test_pipelined_work_keeps_the_order_of_both_its_item_and_its_stage(items, stages):
    done = set()

    def work(item, stage):
        assert (not item or (item - 1, stage) in done) and (not stage or (item, stage - 1) in done)
        time.sleep(0.001 * ((item + stage) % 3))
        done.add((item, stage))

    pipelined(work, items, stages)
    assert len(done) == items * stages


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        pipelined(lambda item, stage: 1 / (item - 2), 5, 3)
    with pytest.raises(ZeroDivisionError):
        list(one_ahead(1 / k for k in (2, 1, 0)))


def test_the_next_item_is_made_while_the_caller_has_this_one():
    second_made = threading.Event()

    def items():
        yield None
        second_made.set()
        yield 0

    assert [(item, second_made.wait(30)) for item in one_ahead(items())] == [(None, True), (0, True)]


def test_threads_share_one_cached_call_which_goes_with_its_owner():
    class Thing:
        pass

    @cached_with_owner
    def made(owner, name):
        time.sleep(0.01)
        return Thing()

    owners = [Thing()]
    results = in_threads(lambda name: made(owners[0], name), "aaab")
    assert results[0] is results[1] is results[2] is not results[3]
    result = weakref.ref(results[0])
    owners.clear(), results.clear(), gc.collect()
    assert result() is None


def test_the_callers_switch_interval_is_put_back():
    usual = sys.getswitchinterval()
    with pytest.raises(KeyError), quick_switching():
        assert sys.getswitchinterval() < 0.001
        raise KeyError
    assert sys.getswitchinterval() == usual
