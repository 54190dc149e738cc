"""The machine's memory: a refusal before work that cannot fit, and a plain error if it runs out anyway."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import psutil

from agent.errors import IsvAgentError, RunError

LOWER = "Use fewer bars (--data.start), fewer members (--train.seeds) or a smaller --model.replay."
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 of control groups leaves unnamed: the limit, the use, and the file cache.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}
# torch's allocator, C++, the loader of a library, and a thread with no room for its stack.
_EXHAUSTED = re.compile(
    "DefaultCPUAllocator|bad_alloc|failed to map segment"
    "|can't start new thread|Failed to launch worker thread"
)


class HostMemoryError(RunError, MemoryError):
    """The machine, as opposed to a GPU, has too little memory."""


def require_memory(bytes_needed: float, what_to_lower: str) -> None:
    """Refuse work that takes `bytes_needed` beyond what the process holds. `what_to_lower` is a sentence."""
    room, limit = min(_rooms())
    if bytes_needed > room:
        raise HostMemoryError(
            f"This needs about {_size(bytes_needed)} of memory, and {limit} has {_size(max(room, 0))} free. "
            f"{what_to_lower}"
        )


def free_memory() -> float:
    """In bytes, under the tightest limit."""
    return min(_rooms())[0]


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the error is some library's way to say that the machine's memory has run out."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    return not isinstance(error, IsvAgentError) and bool(_EXHAUSTED.search(str(error)))


@contextmanager
def memory_explained(what_to_lower: str = LOWER) -> Iterator[None]:
    """Raises a failed allocation as a `HostMemoryError`. It serves as a decorator too."""
    try:
        yield
    except Exception as error:
        if isinstance(error, HostMemoryError) or not is_out_of_memory(error):
            raise
        raise HostMemoryError(f"Out of memory. {what_to_lower}") from None


def _rooms() -> Iterator[tuple[int, str]]:
    """The bytes left under each limit, and its name."""
    yield psutil.virtual_memory().available + psutil.swap_memory().free, "this machine"
    yield from ((room, "this container or job") for room in _group_rooms())
    if psutil.LINUX:
        process = psutil.Process()
        held = process.memory_info()
        for kind, used, flag in ((psutil.RLIMIT_AS, held.vms, "-v"), (psutil.RLIMIT_DATA, held.data, "-d")):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - used, f"this process, under `ulimit {flag}`,"


def _group_rooms() -> Iterator[int]:
    """Linux's control groups, which psutil does not read. Every group above ours limits us too."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text(errors="replace").splitlines():
            _, controller, name = line.split(":", 2)
            if controller in _GROUP_FILES:
                group = PurePosixPath(name.lstrip("/"))
                for level in (group, *group.parents):
                    with suppress(OSError, ValueError):  # outside a container's view, or "max"
                        yield _group_room(_GROUPS / controller / level, *_GROUP_FILES[controller])


def _group_room(folder: Path, limit: str, use: str, caches: tuple[str, ...]) -> int:
    """The file cache counts as used, but gives way."""
    room = int((folder / limit).read_text()) - int((folder / use).read_text())
    counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    return room + sum(int(counts.get(name, 0)) for name in caches)


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
