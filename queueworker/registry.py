"""Finds the syncs, built in or installed, and hands them to the engine with their settings."""

import os
import re
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from queueworker.contract import Sync
from queueworker.contract.node_sync import NodeSync, PluginSync, plugin_from
from queueworker.contract.reporting import Reporter
from queueworker.engine.catalog import Catalog
from queueworker.engine.process.context import Context
from queueworker.engine.process.tenure import Install
from queueworker.engine.settings import Settings, block_of, load_settings, with_blocks
from queueworker.errors import did_you_mean
from queueworker.formats import yamlfile
from queueworker.formats.schema import Section
from queueworker.kube.objects import dig
from queueworker.syncs import BUILT_IN

PathLike = str | os.PathLike[str]

_GROUP = "queueworker.syncs"


def connect(
    settings: PathLike | None = None,
    kubeconfig: PathLike | None = None,
    context: str | None = None,
    redis_url: str | None = None,
) -> Context:
    """What is not given comes from the environment. Nothing is contacted until it is needed."""
    path = Path(given) if (given := settings or os.environ.get("QUEUEWORKER_SETTINGS")) else None
    kubeconfig = os.fspath(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
    loaded, catalog = load(path)
    named = Install.parse(os.environ.get("QUEUEWORKER_INSTALL", ""))
    install = named if named.namespace == loaded.namespace else Install(loaded.namespace)
    return Context(
        path, loaded, catalog, kubeconfig, context, redis_url or os.environ.get("REDIS_URL"), install
    )


def load(path: Path | None) -> tuple[Settings, Catalog]:
    document = yamlfile.parse(yamlfile.read_bytes(path) if path else b"", str(path))
    parts = {folder: [_built_in(folder, name) for name in names] for folder, names in BUILT_IN.items()}
    built_in = {folder: part for folder in parts for part in parts[folder] if issubclass(part, Sync)}
    plugins: dict[str, Any] = {}
    missing = []
    for name in named if isinstance(named := dig(document.data, "syncs"), dict) else ():
        try:
            plugins[name] = _plugin(name, taken=["node", *(sync.name for sync in built_in.values())])
        except ValueError as error:
            plugins[name] = dict
            missing.append(document.error(("syncs", name), str(error)))
    blocks = {sync.section: sync.Settings for sync in built_in.values() if sync.section} | {
        "syncs": with_blocks(Section, plugins)
    }
    settings = load_settings(document, blocks)
    syncs = {
        folder: sync(block_of(settings, sync.section) if sync.section else Section(), settings.namespace)
        for folder, sync in built_in.items()
    }
    for each in syncs.values():
        each.consult({name: block_of(settings, name) for name in blocks})
    reporters = [
        part(syncs.get(folder)) for folder in parts for part in parts[folder] if issubclass(part, Reporter)
    ]
    installed = [
        PluginSync(name, block, settings.namespace)
        for name in plugins
        if isinstance(block := block_of(block_of(settings, "syncs"), name), NodeSync)
    ]
    return settings, Catalog(settings, [*syncs.values(), *installed], reporters, missing)


def _built_in(folder: str, name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(f"queueworker.syncs.{folder}.{module}"), attribute)


def _plugin(name: str, taken: list[str]) -> Any:
    installed = entry_points(group=_GROUP)
    if name in taken or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise ValueError(f"name a plugin with letters, digits, - and _, and not {', '.join(taken)}")
    if name not in installed.names:
        raise ValueError(
            f"no such sync is installed{did_you_mean(name, installed.names)}; install its package"
        )
    return plugin_from(installed[name], NodeSync)
