import threading
import time
from concurrent.futures import ThreadPoolExecutor


def test_threads_compile_side_by_side_and_launch_one_at_a_time(kernels):
    all_compiling, events = threading.Barrier(4, timeout=30), []

    class Kernel:
        def run(self, *, grid, warmup, **options):
            assert warmup
            all_compiling.wait()

        def __getitem__(self, grid):
            return self.load_and_launch

        def load_and_launch(self, **options):
            events.append("begins")
            time.sleep(0.02)
            events.append("ends")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(kernels.module("launch").launch, [Kernel()] * 4, [(1,)] * 4))
    assert events == ["begins", "ends"] * 4
