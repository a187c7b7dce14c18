"""Maintenance for people: `explain`, `rollout`, the Nodes page and the metrics."""
