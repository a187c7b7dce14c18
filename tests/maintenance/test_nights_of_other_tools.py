"""Nights that users have reported to kured, system-upgrade-controller and the Machine Config Operator."""

import pytest

from queueworker.kube.objects import DISRUPTION_BUDGETS, NODES, PODS
from tests.support.names import PROFILE_LABEL
from tests.support.nights import (
    EXAMPLES,
    HOUR,
    MASTER,
    add_due,
    at_night,
    cordoned,
    endings,
    explained,
    phase,
    rebooted,
    skip,
    stalls,
)


@pytest.fixture
def night(nightly):
    add_due(at_night(nightly), {"n": {}})
    nightly.add("spare")
    nightly.hosts.start_agent("spare", reboot_required=False)
    nightly.add_workload("web", "n")
    return nightly


def test_a_node_that_someone_had_cordoned_is_drained_and_keeps_their_cordon(night):
    night.edit("n", {"spec": {"unschedulable": True}})
    night.play(HOUR)
    assert (endings(night), cordoned(night), night.view().pods_on("n")) == ([("n", "done")], ["n"], [])


def test_a_node_is_not_uncordoned_while_its_reboot_is_slow_to_begin(night):
    night.hosts._set_ready = lambda *_: None  # An inhibitor delays the shutdown, so it stays Ready.
    night.hosts.all["n"].action_seconds = 20 * 60
    night.play(19 * 60)
    assert (cordoned(night), phase(night)) == (["n"], "acting")
    night.play(300)
    assert (endings(night), cordoned(night)) == ([("n", "done")], [])


def test_a_reboot_command_that_does_nothing_is_a_failure_and_is_not_repeated(night):
    night.hosts._set_ready, night.hosts.all["n"].comes_back = lambda *_: None, False
    night.play(26 * HOUR)
    assert (rebooted(night), phase(night)) == (["n"], "failed")
    assert "did not come back" in str(stalls(night))


def test_a_holder_that_is_scaled_away_during_its_drain_frees_its_place(night):
    night.workloads.stop_seconds = HOUR
    night.play(60)
    night.hosts.start_agent("spare", reboot_required=True)
    night.play(60)
    night.cluster.delete(NODES, "n")
    night.play(HOUR + 600)
    assert rebooted(night) == ["spare"]


def test_a_pod_that_takes_an_hour_to_stop_is_waited_for(night):
    night.workloads.stop_seconds = HOUR
    night.play(HOUR - 60)
    assert (rebooted(night), "web-0" in explained(night, "n")) == ([], True)
    night.play(600)
    assert endings(night) == [("n", "done")]


def test_a_drain_that_was_given_up_is_tried_again_the_next_night(night):
    night.add_workload("db", "n", maxUnavailable=0)
    night.now = night.now.replace(day=10, hour=4, minute=50)
    night.play(HOUR)
    assert (endings(night), cordoned(night)) == ([("n", "interrupted")], [])
    night.cluster.delete(DISRUPTION_BUDGETS, "default/db")
    night.play(18 * HOUR)
    assert endings(night)[1:] == [("n", "done")]


def test_a_node_whose_plan_is_taken_away_in_mid_drain_is_reported_and_can_be_taken_over(night):
    night.add_workload("db", "n", maxUnavailable=0)
    night.play(60)
    night.edit("n", {"metadata": {"labels": {PROFILE_LABEL: "gone"}}})
    night.play(60)
    assert (cordoned(night), len(stalls(night))) == (["n"], 1)
    skip(night, "n")
    night.play(60)
    assert (endings(night), stalls(night)) == ([("n", "skipped")], [])


def test_a_reboot_that_ends_after_the_window_still_uncordons(night):
    night.now = night.now.replace(day=10, hour=4, minute=59)
    night.play(HOUR)
    assert (endings(night), cordoned(night)) == ([("n", "done")], [])


def test_our_own_pod_on_the_only_node_does_not_evict_itself(nightly):
    add_due(at_night(nightly), {"n": {MASTER: ""}})
    nightly.add_pod(
        "writer", "n", {"namespace": "queueworker", "labels": {"app.kubernetes.io/name": "queueworker"}}
    )
    nightly.play(HOUR)
    assert (endings(nightly), bool(nightly.cluster.get(PODS, "queueworker/writer"))) == (
        [("n", "done")],
        True,
    )


def test_a_master_that_falls_due_as_another_begins_waits_even_in_another_profile(world):
    text = (EXAMPLES / "nightly-reboots.yaml").read_text().replace("max: 1, countUnavailable: true", "max: 3")
    text += text[text.index("  - name: default") :].replace("name: default", "name: second")
    night = at_night(world(text))
    night.workers = 3
    add_due(night, {"a": {MASTER: ""}, "b": {MASTER: "", PROFILE_LABEL: "second"}, "c": {MASTER: ""}})
    night.play(HOUR)
    assert (rebooted(night), night.peak()) == (["a", "b", "c"], 1)
