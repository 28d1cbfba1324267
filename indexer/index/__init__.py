"""A collection in memory. One writer changes it, and publishes immutable snapshots."""
