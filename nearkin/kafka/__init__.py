"""Connecting to Kafka, and delivering to it."""
