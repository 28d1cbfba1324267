"""Redis, the source of truth: records, the change log, models and the embedded server."""
