"""The small languages inside a maintenance file. Each is parsed, and has limits on size and nesting."""
