"""The maintenance file: reading it, checking it, and the Config that it gives."""
