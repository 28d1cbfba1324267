"""Every metric, in one list. No label takes a value that comes from a user."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]


def _steps(smallest: int, largest: int) -> list[float]:
    """1, 2.5 and 5 times each power of ten in the range."""
    return [float(f"{step}e{power}") for power in range(smallest, largest) for step in (1, 2.5, 5)]


# Every role
READY = Gauge("nearkin_ready", "1 while /readyz succeeds")
LOOP_AGE = Gauge("nearkin_loop_age_seconds", "Time since the role's loop last advanced")

# Ingest and serve
CONSUMER_LAG = Gauge("nearkin_consumer_lag_events", "Events of the whole topic not yet stored; NaN while Kafka is down")

# Ingest
DOCUMENTS = Counter("nearkin_documents_total", "Events applied to the store, by outcome", ["outcome"])
ENCODE_SECONDS = Histogram(
    "nearkin_encode_seconds", "Text to codes for one document, as each batch's mean", buckets=_steps(-6, 0)
)
STAGE_SECONDS = Histogram("nearkin_stage_seconds", "One batch in one stage of ingest", ["stage"], buckets=_steps(-5, 1))
DEAD_LETTERS = Counter("nearkin_dead_letters_total", "Events sent to the dead-letter topic")
REWINDS = Counter("nearkin_ingest_rewinds_total", "Times that ingest went back because Redis was behind it")
GAPS = Counter("nearkin_ingest_gaps_total", "Times that Kafka no longer had the events at the stored position")

# Serve
SEARCHABLE_SECONDS = Histogram(
    "nearkin_publish_to_searchable_seconds", "From publishing to searchable, for each batch's oldest event",
    buckets=_steps(-3, 3),
)  # fmt: skip
QUERY_SECONDS = Histogram("nearkin_query_seconds", "Answering one query", ["by"], buckets=_steps(-4, 1))
EMPTY_ANSWERS = Counter("nearkin_empty_answers_total", "Queries that found nothing related")
HTTP_ERRORS = Counter("nearkin_http_errors_total", "Requests answered with an error, by status", ["status"])
INDEX_DOCUMENTS = Gauge("nearkin_index_documents", "Live documents in this replica's index")
REPLICA_STALENESS = Gauge("nearkin_replica_staleness_seconds", "Time since this replica last had all of the store")
REPLICA_LAG = Gauge("nearkin_replica_lag_entries", "Change-log entries that this replica has yet to apply")
REDIS_MEMORY = Gauge("nearkin_redis_memory_bytes", "Memory used by all Redis primaries")
REDIS_FULLNESS = Gauge("nearkin_redis_memory_ratio", "The fullest Redis primary's share of its limit or its machine")
MODEL = Gauge("nearkin_model_info", "The model that this process uses", ["role", "model"])

# Trainer
MODEL_CREATED = Gauge("nearkin_model_created_timestamp_seconds", "When the live model was made")
UNTRAINED_CHANGES = Gauge("nearkin_untrained_changes", "Changes since training was last attempted")
DRIFT = Gauge("nearkin_drift_ratio", "Drift of new documents, where 1 starts a retrain", ["signal"])
VERDICTS = Counter("nearkin_gate_verdicts_total", "Trainings, by how they ended", ["verdict"])
TRAINING_SECONDS = Histogram("nearkin_training_seconds", "One training, with its gate", buckets=_steps(0, 4))
BACKFILL = Gauge("nearkin_backfill_ratio", "Share of stored codes that have been checked against the live model")

_models_in_use: dict[str, str] = {}


def use_model(role: str, name: str | None) -> None:
    if (previous := _models_in_use.get(role)) != (name := name or "none"):
        MODEL.labels(role, name).set(1)
        _models_in_use[role] = name
        if previous:
            MODEL.remove(role, previous)
