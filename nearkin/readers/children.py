"""Child processes that read files under caps, so that a bomb, a crash or a hang costs one file."""

import gc
import logging
import os
import resource
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from nearkin.readers.source import Item
from nearkin.schema.errors import BadInput

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

MAX_MEMORY_BYTES = 1 << 30
BASE_SECONDS, SECONDS_PER_MIB, MAX_SECONDS = 20.0, 10.0, 300.0  # of CPU, so that a busy machine refuses nothing
_WAITING_FACTOR = 10  # a child that hangs without working gets this many times as long on the clock
_FILES_AHEAD = 8  # for each child
_ITEMS_AT_ONCE = 500
_WORN_BYTES = 128 << 20  # a child that has grown by this much would leave the next file less than its due

Work = Callable[[str], Iterator[Item]]


class Children:
    """Starts a child only when the others are busy. One that is ahead blocks on its socket, which bounds what waits."""

    def __init__(self, work: Work) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._children = [_Child(work) for _ in range(cores)]
        self.files_ahead = cores * _FILES_AHEAD

    def submit(self, path: str, size: int) -> Iterator[Item]:
        """The results must be read to their end, in the order submitted. They raise `BadInput` if the child died."""
        child = min(self._children, key=lambda child: len(child.jobs))
        child.submit(path, min(BASE_SECONDS + SECONDS_PER_MIB * size / 2**20, MAX_SECONDS))
        return child.results()

    def close(self) -> None:
        for child in self._children:
            child.stop()


class _Child:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._process: BaseProcess | None = None
        self.jobs: deque[tuple[str, float]] = deque()

    def submit(self, path: str, seconds: float) -> None:
        self.jobs.append((path, seconds))
        if self._process:
            self._send(self.jobs[-1])
        else:
            self._start()

    def results(self) -> Iterator[Item]:
        worn = None
        try:
            while worn is None:
                items, worn = self._socket.recv()
                yield from items
        except (EOFError, OSError):
            seconds = self.jobs.popleft()[1]
            if self._replace() in (-signal.SIGPROF, -signal.SIGALRM):
                raise BadInput(f"reading it takes over the limit of {seconds:.0f} s for a file of its size") from None
            limit = f"the limit of {MAX_MEMORY_BYTES >> 20:,} MiB of memory"
            raise BadInput(f"reading it needs over {limit}, or it is so damaged that its reader crashed") from None
        self.jobs.popleft()
        if worn:
            self._replace()

    def stop(self) -> int | None:
        process, self._process = self._process, None
        if not process:
            return None
        process.kill()
        process.join()
        self._socket.close()
        return process.exitcode

    def _replace(self) -> int | None:
        code = self.stop()
        if self.jobs:
            self._start()
        return code

    def _start(self) -> None:
        import multiprocessing

        # A fork takes a few milliseconds and a new interpreter fifty, but macOS's libraries do not survive a fork.
        context = (
            multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
        )
        self._socket, theirs = context.Pipe()
        with theirs:
            process = context.Process(target=_serve, args=(theirs, self._work), daemon=True)
            process.start()
        self._process = process
        for job in self.jobs:
            self._send(job)

    def _send(self, job: tuple[str, float]) -> None:
        with suppress(OSError):  # `results` finds out that the child is dead, and on which file
            self._socket.send(job)


def _serve(socket: "Connection", work: Work) -> None:
    """Answers each job with batches of items. Beside the last stands whether to replace this child, and else None."""
    try:
        _leave_parent(socket.fileno())
        start = _address_space()
        allowed, most = resource.getrlimit(resource.RLIMIT_AS)
        if start and (allowed == resource.RLIM_INFINITY or allowed > start + MAX_MEMORY_BYTES):
            resource.setrlimit(resource.RLIMIT_AS, (start + MAX_MEMORY_BYTES, most))
        while True:
            path, seconds = socket.recv()
            items, more = work(path), True
            while more:
                _die_after(seconds)
                batch = list(islice(items, _ITEMS_AT_ONCE))
                _die_after(0)
                more = len(batch) == _ITEMS_AT_ONCE
                socket.send((batch, None if more else _address_space() - start > _WORN_BYTES))
    finally:
        os._exit(1)


def _leave_parent(socket: int) -> None:
    """A fork holds the parent's connections, locks and handlers, and none of its threads."""
    gc.freeze()
    logging.disable()
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.closerange(3, socket)
    os.closerange(socket + 1, os.sysconf("SC_OPEN_MAX"))
    nowhere = Path(os.devnull).open("w")  # noqa: SIM115 (for the life of the process)
    for output in (1, 2):
        os.dup2(nowhere.fileno(), output)
    sys.stdout = sys.stderr = nowhere


def _die_after(seconds: float) -> None:
    """The kernel ends the process, even inside a library that never returns to Python. 0 is never."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, seconds * _WAITING_FACTOR)


def _address_space() -> int:
    """0 where there is no /proc. Such systems do not enforce a cap on it either."""
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    return 0
