"""Many faults in a seeded order, with audits on the way."""

import time
from collections import Counter

from tests.chaos import faults
from tests.chaos.audit import audit, audit_dead_letters

# How often each comes in one round.
ONE_REDIS = {
    faults.kill_ingest: 7,
    faults.stop_ingest: 3,
    faults.freeze_ingest: 4,
    faults.kill_replica: 3,
    faults.freeze_replica: 4,
    faults.trim_the_log_past_a_replica: 3,
    faults.kill_trainer: 1,
    faults.freeze_trainer: 1,
    faults.tear_the_checkpoint: 1,
    faults.damage_the_live_model: 1,
    faults.roll_back: 2,
    faults.restart_kafka: 1,
    faults.add_partitions: 1,
    faults.recreate_the_topic: 1,
    faults.recreate_the_topic_behind_frozen_workers: 1,
    faults.restart_redis: 3,
    faults.freeze_redis: 2,
    faults.fill_redis: 2,
    faults.restore_redis: 2,
    faults.restore_redis_and_delay_the_replay: 2,
    faults.replay_a_compacted_topic: 1,
}
CLUSTER = ONE_REDIS | {faults.kill_ingest: 4, faults.restart_redis: 2, faults.fail_over: 3, faults.move_a_shard: 1}

_FAULTS_BETWEEN_AUDITS = 25
_THAW_CHANCE = 0.4


def schedule(weights, count, chance):
    """Whole rounds, each shuffled, so that every kind of fault comes in a run that is long enough."""
    one_round = [fault for fault, times in weights.items() for _ in range(times)]
    rounds = (chance.sample(one_round, len(one_round)) for _ in range(0, count, len(one_round)))
    return [fault for each in rounds for fault in each][:count]


def run(deployment, planned, events, say=print):
    """Raises at the first broken promise. Returns what was done, in counts."""
    deployment.redis.back_up()
    started, audits = time.monotonic(), 0
    for number, fault in enumerate(planned, 1):
        earlier = deployment.topic_id, deployment.published
        deployment.publish(max(0, events * number // len(planned) - deployment.ledger.events))
        say(f"{time.monotonic() - started:6.1f} s {deployment.ledger.events:9,} events  {number:3} {fault.__name__}")
        for role in deployment.roles:
            if deployment.chance.random() < _THAW_CHANCE:
                role.thaw()
        fault(deployment)
        # Without this, faults could come so fast that ingest did all its work in the calm before an audit.
        if earlier[0] == deployment.topic_id:
            deployment.wait(lambda offsets=earlier[1]: deployment.has_stored(offsets), "ingest to move on")
        if number % _FAULTS_BETWEEN_AUDITS == 0 or number == len(planned):
            audit(deployment)
            audits += 1
    audit_dead_letters(deployment)
    return sum((probe.counts for probe in deployment.probes), Counter()) + Counter(
        {
            "faults": len(planned),
            "events": deployment.ledger.events,
            "audits": audits,
            "answers with scores checked": sum(probe.scored_by.total() for probe in deployment.probes),
            "models served": len(deployment.models),
            "starts refused in an outage": sum(role.refused_starts for role in deployment.roles),
        }
    )
