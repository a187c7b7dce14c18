import json
from contextlib import closing

import pytest

from queueworker.sandbox.fleet import MASTER
from tests.support.maintenance import config_text, cycle, data, use
from tests.support.names import REQUIRED, STATE_LABEL
from tests.support.receiver import Receiver


@pytest.fixture
def busy_fleet(rig):
    """Three nodes wait for two places. One more is draining, and has a message to send."""
    receiver = rig.enter_context(closing(Receiver()))

    def build(**settings):
        hook = ("webhook", {"url": receiver.url, "message": "{{ .Node.Name }} started"}, {"type": "periodic"})
        slots = {"duration": "1h", "parallel": 9, "leaseName": "turn", "leaseNamespace": "default"}
        checks = {"room": ("maxMaintenance", {"max": 3}), "turn": ("stagger", slots)}
        profile = cycle("room && turn", enter="drain", notify="started")
        use(
            rig, config_text({"default": profile}, checks, notify={"started": hook}, requeue="1s"), **settings
        )
        rig.fleet.add_node("master", MASTER)
        for name in "abc":
            rig.fleet.add_node(name, {STATE_LABEL: REQUIRED}, data(default=[REQUIRED]))
        since = "2020-01-01T00:00:00Z"
        drain = json.dumps({"default": {"triggers": ["drain"], "started": since, "during": since}})
        annotations = data(default=["in-maintenance", REQUIRED, since])
        annotations["queueworker.dev/drains.v1"] = drain
        rig.fleet.add_node("d", {STATE_LABEL: "in-maintenance"}, annotations, spec={"unschedulable": True})
        rig.fleet.add_pod("db-0", "d", {"labels": {"app": "db"}})
        return receiver

    return build
