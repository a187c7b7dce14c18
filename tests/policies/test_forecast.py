"""Forecasts of fleets in memory. test_for_real.py compares them with real nights."""

from datetime import timedelta

import pytest
import yaml

from queueworker.syncs.maintenance import forecast as forecasting
from queueworker.syncs.maintenance.policy.spec import POLICIES
from tests.policies.test_nights_under_a_policy import INSTANCES, NIGHTS, block, fleet
from tests.support.nights import EXAMPLES, HOUR, MASTER, ZONE, add_due, expedite, pause, request, skip, visits


def forecast(night, **options):
    before = len(night.versions)
    found = forecasting.forecast(night.settings, night.sync, night.view(), **options)
    assert len(night.versions) == before
    return found


def words(found):
    return [line.text.rstrip() for line in forecasting.in_words(found)]


def starts(found):
    return [(visit["node"], visit["start"][5:16]) for visit in found["visits"]]


def test_tonight_in_words(world):
    night = world()
    add_due(night, {"web-a": {ZONE: "a", "canary": ""}, "web-b": {ZONE: "b"}, "web-c": {ZONE: "c"}})
    add_due(night, {"db-a": {ZONE: "a"}, "gpu-a": {ZONE: "a"}, "master": {ZONE: "a", MASTER: ""}})
    night.add_workload("legacy", ["web-b"], minAvailable=1)
    night.add_pod("train", "gpu-a", {"annotations": {"karpenter.sh/do-not-disrupt": "true"}})
    waves = [{"name": "canaries", "nodes": "canary", "soak": "15m"}]
    night.apply(windows=NIGHTS, timeZone="Europe/Berlin", waves=waves, budgets=[{"max": 1, "per": ZONE}])
    assert words(forecast(night))[:8] == [
        "Tonight, 22:00 to 05:00 Europe/Berlin: 4 of 6 nodes, done at about 23:10 (assuming 8m a node)",
        "",
        "22:00  canaries  web-a",
        "22:23  the rest  db-a  web-c",
        "23:01  masters   master",
        "",
        "Blocked   gpu-a  pod default/train is marked do-not-disrupt",
        "          web-b  PodDisruptionBudget default/legacy allows no disruption",
    ]


def test_it_spreads_over_nights_and_past_a_freeze(world):
    night = fleet(world(), 5)
    night.apply(
        windows=[{"start": "22:00", "end": "23:00"}], freezes=[{"from": "2026-03-10", "to": "2026-06-01"}]
    )
    found = forecast(night, assume=1500)
    assert [start for _, start in starts(found)] == [
        "03-09T22:00",
        "03-09T22:25",
        "03-09T22:50",
        "06-02T22:00",
        "06-02T22:25",
    ]
    assert "done at about Tue 02 Jun 22:50, in 2 nights" in words(found)[0]


def test_it_goes_by_earlier_visits_and_goes_on_from_the_middle_of_a_night(world):
    night = fleet(world(), 6)
    night.apply()
    night.play(300)
    found = forecast(night)
    night.play(HOUR)
    assert [node for node, _ in starts(found)] == night.order()[2:]
    assert found["end"][:16] == f"{visits(night)[-1][0].left:%Y-%m-%dT%H:%M}"


def test_it_knows_requests_exceptions_and_pauses(world):
    night = fleet(world(), 5)
    night.apply(windows=NIGHTS)
    request(night, "n04", duration="1h")
    expedite(night, nodeName="n03")
    pause(night, **{"node.n00": "a disk"})
    found = forecast(night)
    assert [(node, start[6:]) for node, start in starts(found)] == [
        ("n04", "12:00"),
        ("n03", "13:00"),
        ("n01", "22:00"),
        ("n02", "22:08"),
        ("n04", "22:16"),
    ]
    assert [(each["node"], "a disk" in each["cause"]) for each in found["blocked"]] == [("n00", True)]
    skip(night, "n01", "1d")
    assert starts(forecast(night))[-1] == ("n01", "03-10T22:00")


@pytest.mark.parametrize(
    ("arrange", "cause"),
    [
        (lambda night: night.add("down", ready="False"), "use up the budget"),
        (lambda night: night.apply(requires="calm"), "calm is false"),
        (lambda night: night.apply(requires="typo"), "not valid"),
        (lambda night: night.apply(freezes=[{"from": "2026-01-01", "to": "9999-12-31"}]), "9999-12-31"),
        (lambda night: [block(night, name) for name in ("n00", "n01")], "allows no disruption"),
        (lambda night: pause(night, all="an incident"), "an incident"),
    ],
)
def test_a_policy_that_can_never_finish_gets_that_answer(world, arrange, cause):
    night = fleet(world(INSTANCES), 2)
    night.apply(windows=NIGHTS)
    arrange(night)
    found = forecast(night)
    assert (found["end"], found["finishes"], found["visits"]) == (None, False, [])
    assert [cause in each["cause"] for each in found["blocked"]] == [True, True]
    assert words(found)[0] == "It can never finish: none of its 2 nodes would be done."


def test_a_file_whose_blocked_node_takes_the_only_place_every_night(world):
    night = fleet(world((EXAMPLES / "nightly-reboots.yaml").read_text()), 3)
    block(night, "n00")
    found = forecast(night)
    assert ([node for node, _ in starts(found)], [each["node"] for each in found["blocked"]]) == (
        ["n01", "n02"],
        ["n00"],
    )


def test_it_says_that_it_does_not_ask_prometheus(world):
    config = '{url: "http://127.0.0.1:9", query: q, expr: value == 0}'
    query = f"{{type: prometheusInstant, name: quiet, config: {config}}}"
    night = fleet(world(f"instances: {{check: [{query}]}}"), 1)
    night.apply(requires="quiet")
    found = forecast(night)
    assert (found["finishes"], "the check quiet lets every node go" in found["assumed"]) == (True, True)


def test_its_work_grows_no_faster_than_the_fleet(world, monkeypatch):
    def passes_for(size):
        night, passes = world(), []
        add_due(night, {f"n{number:03}": {ZONE: str(number % 3)} for number in range(size)})
        night.apply(
            windows=[{"start": "22:00", "end": "22:30"}], budgets=[{"max": 1, "per": ZONE}, {"max": 2}]
        )
        decide = type(night.sync).decide
        with monkeypatch.context() as patch:
            patch.setattr(
                type(night.sync), "decide", lambda *arguments: passes.append(1) or decide(*arguments)
            )
            assert forecast(night)["finishes"]
        return len(passes) / size

    assert passes_for(150) < 1.2 * passes_for(30)


@pytest.mark.parametrize(
    ("example", "first"),
    [
        ("nightly", "03-09T22:00"),
        ("patch-night", "03-10T19:00"),
        ("gpu", "03-09T12:00"),
        ("year-end", "03-10T05:00"),
    ],
)
def test_each_example_goes_as_its_forecast_says(world, example, first):
    text, night = (EXAMPLES / f"policies/{example}.yaml").read_text(), world()
    assert len(text.splitlines()) <= 10
    labels = {"pool": "web", "nvidia.com/gpu.present": "true"}
    add_due(night, {f"n{number}": labels | {ZONE: str(number % 2)} for number in range(4)})
    night.edit("n3", {"metadata": {"labels": {"example.com/canary": "true"}}})
    night.apply(**yaml.load(text, yaml.BaseLoader)["spec"])
    found = forecast(night, assume=120)
    night.play(timedelta(days=1.5).total_seconds(), until=lambda: len(night.order()) == 4)
    assert starts(found) == [(name, f"{visit.admitted:%m-%dT%H:%M}") for visit, name in visits(night)]
    assert (starts(found)[0][1], night.cluster.get(POLICIES, "web")["status"]["nodes"]) == (first, 4)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("pool=web", "every node that it selects belongs to the older policy old"),
        ("pool=wbe", "it selects no"),
    ],
)
def test_a_policy_without_nodes_says_why(world, nodes, cause):
    night = fleet(world(), 2, pool="web")
    night.apply("old")
    night.play(1)
    night.apply("new", nodes=nodes)
    found = forecasting.of_one_profile(forecast(night, all_due=True), "new")
    assert words(found)[0].startswith(f"No node is due, since {cause}")
