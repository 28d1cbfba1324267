"""The fault suite: `python -m tests.chaos --help`. docs/operate/recovery.md tells what it does."""

import argparse
import functools
import os
import time
from collections import Counter

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy is imported

from tests.chaos import campaign
from tests.chaos.deployment import Deployment
from tests.chaos.embedded import EMBEDDED, Home
from tests.servers import KafkaServer, RedisCluster, RedisServer

SHARES = {"single": 9, "cluster": 9, "embedded": 2}

say = functools.partial(print, flush=True)


def deployed(setup, seed, faults, events, ids):
    redis = RedisCluster() if setup == "cluster" else RedisServer("--repl-diskless-sync-delay", 0)
    with (
        KafkaServer("log.cleaner.backoff.ms=200") as kafka,
        redis,
        Deployment(kafka, redis, f"{seed} {setup}", ids, 3) as deployment,
    ):
        weights = campaign.CLUSTER if setup == "cluster" else campaign.ONE_REDIS
        counts = campaign.run(deployment, campaign.schedule(weights, faults, deployment.chance), events, say)
        say(f"the most memory that a worker held: {max(role.peak_megabytes for role in deployment.ingests)} MB")
        return counts


def embedded(seed, faults):
    with Home(seed) as home:
        for number, fault in enumerate(campaign.schedule(EMBEDDED, faults, home.chance), 1):
            say(f"{home.events:9,} events  {number:3} {fault.__name__}")
            fault(home)
        return Counter(faults=faults, events=home.events, audits=faults)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description="Break nearkin, and check it.")
    parser.add_argument("--seed", type=int, default=0, help="decides the events and the order of faults")
    parser.add_argument("--faults", type=int, default=200, help="in all  [200]")
    parser.add_argument("--events", type=int, default=200_000, help="at least this many go through Kafka  [200000]")
    parser.add_argument("--ids", type=int, default=1200, help="few, so that events often meet on one  [1200]")
    parser.add_argument("--setup", choices=SHARES, action="append", help="one Redis, a cluster or embedded  [all]")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("NEARKIN_")]:
        del os.environ[name]  # no real deployment may be reached
    setups, total, started = options.setup or list(SHARES), Counter(), time.monotonic()
    for setup in setups:
        say(f"== {setup}")
        faults = -(-options.faults * SHARES[setup] // sum(SHARES[each] for each in setups))
        if setup == "embedded":
            counts = embedded(options.seed, faults)
        else:
            events = -(-options.events // len(set(setups) - {"embedded"}))
            counts = deployed(setup, options.seed, faults, events, options.ids)
        say(f"{setup}:", ", ".join(f"{count:,} {what}" for what, count in counts.items()))
        total += counts
    done = f"{total['faults']:,} faults over {total['events']:,} events in {time.monotonic() - started:.0f} s"
    say(f"seed {options.seed}: {done}; nothing was lost, stale, doubled or resurrected")


if __name__ == "__main__":
    main()
