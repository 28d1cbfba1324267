"""Logs, metrics, health, lag and status."""
