from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from queueworker.contract.view import View
from queueworker.engine.catalog import Catalog
from queueworker.engine.settings import Settings
from queueworker.engine.store.memory import MemoryCache
from queueworker.kube.objects import NODES
from queueworker.kube.patches import merged
from queueworker.syncs.maintenance.sync import MaintenanceSync
from tests.support.maintenance import config_text
from tests.support.receiver import Receiver


class World:
    """Decisions on nodes in memory, at a time that the test sets. 2026-03-09 is a Monday."""

    def __init__(self, path, max_not_ready=None, **more):
        settings = MaintenanceSync.Settings(
            file=path, maxNotReady=max_not_ready and f"{max_not_ready}%", **more
        )
        self.sync = MaintenanceSync(settings, "queueworker")
        self.catalog = Catalog(Settings(), [self.sync], [], [])
        self.notes = {}
        self.cache = MemoryCache(self.catalog.tags)
        self.now = datetime(2026, 3, 9, 12, tzinfo=UTC)
        self._versions = count(1)

    def add(self, name, labels=None, annotations=None, ready="True", **fields):
        metadata = {"name": name, "uid": name, "labels": labels, "annotations": annotations}
        status = {"conditions": [{"type": "Ready", "status": ready}]}
        self.edit(name, {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status} | fields)

    def edit(self, name, patch):
        versioned = patch | {
            "metadata": patch.get("metadata", {}) | {"resourceVersion": next(self._versions)}
        }
        self.cache.put(NODES, self.catalog.snapshot(NODES, merged(self.node(name), versioned)))

    def node(self, name="n"):
        return self.cache.get(NODES, [name])[0]

    def plan(self, name="n"):
        return self.sync.decide(self.sync.key(name), self.view())

    def view(self):
        view = View(self.cache, self, self.now)
        view.notes = self.notes
        return view

    def items(self, resource, **query):
        """The nodes of this world run no pods."""
        return iter(())

    def step(self, name="n", obstacles=None, seconds=0):
        self.now += timedelta(seconds=seconds)
        plan = self.plan(name)
        plan = plan.revise(obstacles(plan)) if obstacles else plan
        self.notes[self.sync.key(name)] = plan.notes or {}
        if plan.node_patch:
            self.edit(name, plan.node_patch.body)
        return plan

    def settle(self, name="n"):
        plans = [self.step(name)]
        while plans[-1].node_patch:
            assert len(plans) < 10
            plans.append(self.step(name))
        return plans


@pytest.fixture
def world(tmp_path):
    def build(*arguments, max_not_ready=None, conditions=False, **instances):
        (tmp_path / "m.yaml").write_text(config_text(*arguments, **instances))
        return World(tmp_path / "m.yaml", max_not_ready, conditions=conditions)

    return build


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver
