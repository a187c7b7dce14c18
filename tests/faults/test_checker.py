"""The soak's checker must notice what the guards prevent. These nights have them turned off."""

import pytest

from queueworker.kube.objects import NODES, PODS
from tests.faults.checker import guard_violations
from tests.support.nights import EXAMPLES, MASTER, add_daemon, add_due, at_night


@pytest.mark.parametrize(
    ("guard", "violation"),
    [
        ("controlPlane", "master-1 was admitted while master-0"),
        ("halt", "metal-2 was admitted though the visit of metal-1 had failed"),
        ("nodeWell", "metal-0 was uncordoned before its network was back"),
        ("workloadsBack", "metal-0 gave up its place before its workload was back"),
    ],
)
def test_it_notices_a_guard_that_is_off(world, guard, violation):
    def play(*off):
        text = (EXAMPLES / "nightly-reboots.yaml").read_text().replace("max: 1,", "max: 9,")
        night, events = at_night(world(text, settings={"guardsOff": list(off)})), []

        def keep(resource, old, new):
            if resource in (NODES, PODS):
                events.append({"type": "MODIFIED" if new else "DELETED", "object": new or old})

        night.cluster.watchers.append(keep)
        night.add_workload("web", ["metal-0"])
        pod = night.cluster.get(PODS, "default/web-0")
        night.cluster.delete(PODS, "default/web-0")
        night.add_pod("web-metal-0", "metal-0", {"ownerReferences": pod["metadata"]["ownerReferences"]})
        add_daemon(night, "network", "metal-0")
        night.workloads.start_seconds, night.hosts.all["metal-1"].fails = 9000, True
        night.hosts.all["metal-0"].daemons_seconds = None if guard == "nodeWell" else 1
        add_due(night, {"master-0": {MASTER: ""}, "master-1": {MASTER: ""}, "metal-0": {}, "metal-1": {}})
        night.play(60)
        add_due(night, {"metal-2": {}})
        night.play(300)
        return str(list(guard_violations(events)))

    assert (violation in play(guard), violation in play()) == (True, False)
