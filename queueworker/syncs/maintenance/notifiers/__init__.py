"""The built-in notifiers. A pass only composes their messages; the worker has them sent."""
