"""Whether a node may go on. guards.py has our own rules, and transitions.py judges the file's checks."""
