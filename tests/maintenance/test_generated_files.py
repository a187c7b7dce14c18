"""A file either draws an error or a warning, or keeps its budgets. No waiter sleeps beside a free place."""

from collections import Counter
from random import Random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from queueworker.kube.objects import NODES, labels_of
from queueworker.syncs.maintenance.file.loader import load
from tests.support.maintenance import config_text, go
from tests.support.names import IN_MAINTENANCE, OPERATIONAL, PROFILE_LABEL, REQUIRED

TRIGGERS = {
    "take": ("alterLabel", {"key": "lock"}),
    "free": ("alterLabel", {"key": "lock", "remove": True}),
    "finish": ("alterLabel", {"key": "due", "remove": True}),
}


def mostly(right, *slips):
    return st.sampled_from([right] * 3 * len(slips) + list(slips))


def chain(*names):
    return " && ".join(filter(None, names))


@st.composite
def files(draw):
    """A file as its author meant it, with the limit on the nodes of one zone that it was meant to keep."""
    profile = draw(st.sampled_from(["default", "reboots"]))
    scope = draw(st.sampled_from([{}, {"profile": draw(mostly(profile, "reboot", "other"))}]))
    scope |= draw(st.sampled_from([{}, {draw(mostly("groupBy", "groupby")): draw(mostly("zone", "zome"))}]))
    checks = {
        "room": ("maxMaintenance", {"max": draw(st.sampled_from([1, "10%"]))} | scope),
        "spare": ("maxMaintenance", {"max": 2}),
        "locked": ("anyLabel", {"key": draw(mostly("lock", "lok"))}),
    }
    gate, limit = draw(
        st.sampled_from(
            [("room", 1), ("due && room", 1), ("room && spare", 1), ("room || spare", 2), ("!locked", 1)] * 2
            + [("due || room", 1), ("!room", 1), ("!locked || due", 1), ("!(locked || !spare)", 1)]
        )
    )
    if (
        gate == "room && spare" and scope.get("profile") == "other"
    ):  # A budget may well watch another profile.
        limit = 2
    steps = draw(st.permutations(["drain", "take"] if "locked" in gate else ["cordon", "drain"]))
    cut = draw(st.integers(0, 2))
    uncordon_late = draw(st.booleans())
    uncordon = draw(mostly("uncordon", ""))
    first, second = draw(mostly(("due", gate), (f"due && ({gate})", "due")))
    admit = draw(
        st.sampled_from(
            [[go(second, IN_MAINTENANCE)], [go(f"!({second})", REQUIRED), go("due", IN_MAINTENANCE)]]
        )
    )
    admit[-1]["trigger"] = chain(*steps[:cut])
    leave = go("done", OPERATIONAL, chain("finish", "free", "" if uncordon_late else uncordon))
    states = {
        OPERATIONAL: {"enter": uncordon if uncordon_late else "", "transitions": [go(first, REQUIRED)]},
        REQUIRED: {"enter": draw(mostly("", "drain")), "transitions": admit},
        IN_MAINTENANCE: {"enter": chain(*steps[cut:]), "transitions": [leave]},
    }
    used = {name: check for name, check in checks.items() if name in gate}
    return {profile: states, "other": {}}, used, profile, limit


ACTIONS = ["run"] * 9 + ["done", "done", "join", "fail", "recover"]


@pytest.mark.long
def test_generated_files(world):
    exercised = Counter()

    @settings(max_examples=150, phases=[Phase.generate])
    @given(files(), st.sampled_from([None, 30]), st.integers().map(Random))
    def holds(file, max_not_ready, random):
        profiles, checks, profile, limit = file
        if load(config_text(profiles, checks, TRIGGERS).encode(), "f").findings:
            exercised["warned"] += 1
            return
        fleet = world(profiles, checks, TRIGGERS, max_not_ready=max_not_ready)
        names = [f"n{number}" for number in range(5)]
        for number, name in enumerate(names):
            named = {} if profile == "default" else {PROFILE_LABEL: profile}
            fleet.add(name, {"due": "", "zone": "ab"[number // 4]} | named)
            fleet.step(name)
        plans = {name: fleet.plan(name) for name in names}
        for serial in range(60):
            action = random.choice(ACTIONS)
            name = f"new{serial}" if action == "join" else random.choice(names)
            asleep = {n: plan for n, plan in plans.items() if n != name and not plan.node_patch}
            before = tags(fleet, name)
            act(fleet, action, name)
            plans = {n: fleet.plan(n) for n in names}
            changed = before ^ tags(fleet, name)
            changed |= {term.partition("=")[0] + "=*" for term in changed}
            for sleeper, plan in asleep.items():
                if plans[sleeper].node_patch:
                    exercised["woken"] += 1
                    assert any(changed & set(wait.wakes_on) for wait in plan.waiters), f"{sleeper} sleeps on"
            cordoned = [node for node in map(fleet.node, names) if node["spec"].get("unschedulable")]
            zones = Counter(labels_of(node)["zone"] for node in cordoned)
            assert max(zones.values(), default=0) <= limit
            exercised["full"] += limit in zones.values()

    holds()
    assert min(exercised[what] for what in ("warned", "woken", "full")) > 30, exercised


def tags(fleet, name):
    return fleet.catalog.tags(NODES, fleet.node(name))


def act(fleet, action, name):
    if action == "run":
        fleet.step(name, seconds=1)
    elif action == "done":
        fleet.edit(name, {"metadata": {"labels": {"done": ""}}})
    elif action == "join":
        fleet.add(name, {"zone": "a"})
    else:
        fleet.edit(name, {"status": {"conditions": [{"type": "Ready", "status": str(action == "recover")}]}})
