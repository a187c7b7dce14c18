"""Answers for operators, as JSON that the CLI and the dashboard present."""
