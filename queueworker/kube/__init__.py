"""The Kubernetes API, spoken as plain JSON."""
