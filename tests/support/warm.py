"""The last import of the fork server. What it does once, no fork has to do again."""

import gc

from queueworker import registry

registry.load(None)
gc.freeze()  # A collection in a fork would otherwise copy every page that it shares.
