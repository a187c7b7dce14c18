from datetime import datetime
from itertools import pairwise

import pytest

from tests.support.maintenance import cycle, data
from tests.support.names import DATA, IN_MAINTENANCE, OPERATIONAL, PROFILE_LABEL, REQUIRED, STATE_LABEL

INSIDE = {STATE_LABEL: IN_MAINTENANCE}


@pytest.fixture
def judge(world):
    def judge(type, config, labels=None, others=(), now=None, since="2026-03-06T12:00:00Z"):  # a Friday
        built = world({"p": cycle("it")}, {"it": (type, config)}, requeue="1000h")
        built.now = datetime.fromisoformat(now) if now else built.now
        built.add(
            "n", {PROFILE_LABEL: "p"} | (labels or {}), {"note": "x"} | data(p=[REQUIRED, REQUIRED, since])
        )
        for number, other in enumerate(others):
            built.add(f"o{number}", *(other if isinstance(other, tuple) else [other]))
        judge.plan = built.plan()
        judge.found = judge.plan.report.details["profiles"][0]["applied"]["transitions"][0]["chain"]["info"][
            "it"
        ]
        return judge.found["passed"]

    return judge


def test_checks_of_the_node(judge):
    assert judge("hasLabel", {"key": "k"}, {"k": ""})
    assert not judge("hasLabel", {"key": "k", "value": "a"}, {"k": "b"})
    assert judge("hasAnnotation", {"key": "note", "value": "x"})
    assert judge("condition", {"type": "Ready", "status": "True"})
    assert not judge("condition", {"type": "DiskPressure", "status": "False"})
    assert judge("nodeCount", {"count": 2}, others=[{}])
    assert not judge("nodeCount", {"count": 3}, others=[{}])
    assert judge("anyLabel", {"key": "k"}, others=[{"k": "a"}])
    assert not judge("anyLabel", {"key": "k", "value": "a"}, others=[{"k": "ab"}, {"kk": "a"}])


def test_a_wait_sets_its_own_timer(judge):
    assert not judge("wait", {"duration": "72h30s"})
    assert (judge.found["info"], round(judge.plan.again)) == ({"remaining_seconds": 30}, 30)
    assert judge("wait", {"duration": "71h"})


@pytest.mark.parametrize(
    ("now", "hours"),
    [
        ("2026-03-07T13:00Z", 12),
        ("2026-03-08T23:00Z", 12),
        ("2026-03-09T01:00Z", 1 + 12),
        ("2026-03-20T12:00Z", 240),
    ],
)
def test_wait_exclude_counts_exactly(judge, now, hours):
    config = {"exclude": ["Sat", "sunday"]}
    assert judge("waitExclude", config | {"duration": f"{hours - 1}h59m"}, now=now)
    assert not judge("waitExclude", config | {"duration": f"{hours}h1m"}, now=now)


@pytest.mark.parametrize(
    ("now", "more", "inside"),
    [
        ("2026-03-09T22:30Z", {}, True),
        ("2026-03-10T01:59Z", {}, True),
        ("2026-03-10T02:00Z", {}, False),
        ("2026-03-09T01:00Z", {}, False),
        ("2026-03-09T22:30Z", {"exclude": "Mar 9"}, False),
        ("2026-03-09T21:30Z", {"timeZone": "Europe/Berlin"}, True),
        ("2026-07-06T20:30Z", {"timeZone": "Europe/Berlin"}, True),
        ("2026-03-09T22:30Z", {"end": "22:15"}, False),
    ],
)
def test_time_windows(judge, now, more, inside):
    assert judge("timeWindow", {"start": "22:00", "end": "2:00", "weekdays": "mon"} | more, now=now) is inside


def test_cluster_semver(judge):
    others = [{"v": "1.10.0"}, {"v": "nonsense"}, {"v": "1.9.0", PROFILE_LABEL: "x--p"}]
    assert judge("clusterSemver", {"key": "v"}, {"v": "1.9.0"}, others)
    assert judge.found["info"] == {"own": "1.9.0", "max": "1.10.0"}
    assert not judge("clusterSemver", {"key": "v", "profileScoped": True}, {"v": "1.9.0"}, others)


def test_versions_rank_by_semver(judge):
    early = ["1.0.0-alpha", "1.0.0-alpha.1", "1.0.0-alpha.beta", "1.0.0-beta.2", "1.0.0-beta.11"]
    for lower, higher in pairwise([*early, "1.0.0", "1.9.0", "1.10.0"]):
        assert judge("clusterSemver", {"key": "v"}, {"v": lower}, [{"v": higher}])
        assert not judge("clusterSemver", {"key": "v"}, {"v": higher}, [{"v": lower}])
    for invalid in ("v2.0.0", "2.0", "02.0.0", "2.0.0-01"):
        assert not judge("clusterSemver", {"key": "v"}, {"v": "1.0.0"}, [{"v": invalid}])


def test_max_maintenance_filters(judge):
    others = [INSIDE | {"zone": "a", PROFILE_LABEL: "q"}, INSIDE | {"zone": "b"}, {"zone": "a"}]
    assert not judge("maxMaintenance", {"max": 2}, others=others)
    assert [wait.line for wait in judge.plan.waiters] == ["it=False"]
    assert judge("maxMaintenance", {"max": 2, "groupBy": ["zone"]}, {"zone": "a"}, others)
    assert not judge("maxMaintenance", {"max": 2, "groupLabel": "zone"}, None, others)
    assert not judge("maxMaintenance", {"max": 1, "profile": "q"}, others=others)
    assert not judge("maxMaintenance", {"max": 1, "profile": "default"}, others=others)
    assert judge.found["info"]["holders"] == ["o1"]
    assert judge("maxMaintenance", {"max": 1, "profile": "p"}, others=others)


@pytest.mark.parametrize(("share", "limit"), [("50%", 2), ("75%", 3), ("1%", 1)])
def test_a_percentage_is_of_the_scope(judge, share, limit):
    judge("maxMaintenance", {"max": share, "groupBy": "zone"}, {"zone": "a"}, [{"zone": "a"}] * 3 + [{}] * 9)
    assert judge.found["info"]["max"] == limit


def test_skip_after(judge):
    recent = data(x=[IN_MAINTENANCE, IN_MAINTENANCE, "2026-03-09T11:30:00Z"])
    others = [(INSIDE, recent), (INSIDE, data(x=[IN_MAINTENANCE])), INSIDE, (INSIDE, {DATA: "corrupt"})]
    assert not judge("maxMaintenance", {"max": 2, "skipAfter": "1h"}, others=others)
    assert (judge.found["info"]["holders"], judge.plan.waiters[0].wakes_in) == (["o0", "o3"], 1800)


def test_a_node_waits_in_line_only_if_the_budget_alone_holds_it(world):
    world = world({"default": cycle("done && room")}, {"room": ("maxMaintenance", {"max": 1})})
    world.add("holder", INSIDE)
    world.add("n", None, data(default=[REQUIRED]))
    assert world.plan().waiters == ()


@pytest.mark.parametrize(("percent", "admitted"), [(24, False), (25, True)])
def test_nobody_is_admitted_while_too_many_are_not_ready(world, percent, admitted):
    world = world({"default": cycle()}, max_not_ready=percent)
    world.add("n", {"due": ""}, data(default=[REQUIRED]))
    world.add("rebooting", INSIDE, ready="False")
    for name, ready in (("a", "True"), ("b", "True"), ("c", "Unknown")):
        world.add(name, {STATE_LABEL: OPERATIONAL}, ready=ready)
    assert bool(world.plan().node_patch.admission) is admitted


def test_prometheus(judge, receiver):
    config = {"url": receiver.url, "query": 'up{job="a"}', "expr": "value >= 2"}

    def answer(*values):
        result = [{"value": [0, value]} for value in values]
        receiver.reply = lambda _: (200, {"data": {"resultType": "vector", "result": result}})

    answer("2.5")
    assert judge("prometheusInstant", config)
    assert receiver.requests[0][0] == "/api/v1/query?query=up%7Bjob%3D%22a%22%7D"
    answer("1", "2")
    assert not judge("prometheusInstant", config)
    assert "one sample" in judge.plan.error
    receiver.reply = lambda _: (400, {"status": "error", "error": "parse error"})
    assert not judge("prometheusInstant", config)
    assert "400" in judge.found["info"]["error"]
