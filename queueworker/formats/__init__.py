"""Readers for what people write: durations, times, label selectors and YAML files."""
