"""Decisions: from a view of the cluster and the settings to frozen intents. Nothing here writes."""
