"""Feed our own parsers hostile input, with the kernels' bounds checks on."""

import argparse
import faulthandler
import os
import random
import signal
import time
import traceback
from collections import Counter
from pathlib import Path

SLOW_SECONDS = 2
SHRINKING_SECONDS = 5


def fault_of(check, case):
    """The error and where it was raised, or None. A case counts as slow only twice in a row, as one may compile."""
    for _ in range(2):
        started = time.process_time()
        try:
            check(case)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            return f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
        if time.process_time() - started < SLOW_SECONDS:
            return None
    return f"over {SLOW_SECONDS} CPU seconds"


def shrunk(case, still_fails, deadline):
    """Cut out ever smaller parts of a text, of bytes or of a list, and then of the list's items."""
    step = len(case) // 2 if isinstance(case, str | bytes | list) else 0
    while step:
        at = 0
        while at < len(case) and time.process_time() < deadline:
            smaller = case[:at] + case[at + step :]
            case, at = (smaller, at) if still_fails(smaller) else (case, at + step)
        step //= 2
    for i in range(len(case) if isinstance(case, list) else 0):
        case[i] = shrunk(case[i], lambda item, i=i: still_fails([*case[:i], item, *case[i + 1 :]]), deadline)
    return case


def report(name, check, case, fault):
    case = shrunk(case, lambda smaller: fault_of(check, smaller) == fault, time.process_time() + SHRINKING_SECONDS)
    print(f"--case {name}: {fault}\n    {case!a:.400}", flush=True)


def main():
    os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NEARKIN_TEACHER": "none", "OMP_NUM_THREADS": "1"}
    os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parents[2] / ".cache/bounds"))
    from tests.fuzz.targets import TARGETS  # numba reads those settings as it is imported

    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time, shared evenly by the targets  [10]")
    parser.add_argument("--seed", type=int, default=0, help="decides every input  [0]")
    parser.add_argument("--target", choices=TARGETS, action="append", help="[all]")
    parser.add_argument("--case", help="run one reported case again, such as csv:0:153")
    options = parser.parse_args()
    faulthandler.enable()
    if options.case:
        make, check = TARGETS[options.case.partition(":")[0]]
        return check(make(random.Random(options.case)))
    seconds, cases, faults = dict.fromkeys(options.target or TARGETS, 0.0), Counter(), set()
    stopped = []
    signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))  # for a summary; Ctrl-C shows where a case hangs
    while sum(seconds.values()) < 60 * options.minutes and not stopped:
        target = min(seconds, key=seconds.get)
        (make, check), name, started = TARGETS[target], f"{target}:{options.seed}:{cases[target]}", time.process_time()
        case = make(random.Random(name))
        fault = fault_of(check, case)
        seconds[target] += min(time.process_time() - started, SLOW_SECONDS)
        cases[target] += 1
        if fault and (target, fault) not in faults:
            faults.add((target, fault))
            report(name, check, case, fault)
    print("cases:", ", ".join(f"{target} {count:,}" for target, count in cases.items()))
    print(f"{len(faults)} kinds of fault in {sum(seconds.values()) / 60:.1f} CPU minutes")
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
