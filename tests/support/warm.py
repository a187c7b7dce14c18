"""The last import of the fork server. What it does once, no fork has to do again."""

import gc
import pkgutil
from importlib import import_module

import queueworker
import watchers
from queueworker import registry
from queueworker.formats.schema import Section


def _build(model):
    """pydantic would build each of these validators at its first use."""
    model.model_rebuild(raise_errors=False)
    for subclass in model.__subclasses__():
        _build(subclass)


for package in (queueworker, watchers):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.startswith(
            ("queueworker.__main__", "queueworker.dashboard", "queueworker.sandbox")
        ):
            import_module(module.name)
_build(Section)
registry.load(None)
gc.freeze()  # A collection in a fork would otherwise copy every page that it shares.
