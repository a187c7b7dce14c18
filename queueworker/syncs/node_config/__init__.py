"""Kubelet configuration assigned to nodes, with a fallback, reported as the ConfigOK condition."""
