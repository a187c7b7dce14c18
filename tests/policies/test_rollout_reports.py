"""What `rollout` says of policies, in memory."""

from queueworker.syncs.maintenance.policy.spec import POLICIES
from queueworker.syncs.maintenance.reports import rollout
from tests.policies.test_nights_under_a_policy import fleet
from tests.support.nights import HOUR, ZONE


def profiles(night):
    view = night.view()
    return {each["profile"]: each for each in rollout.report(night.sync.config(view), view)["profiles"]}


def test_a_policy_counts_only_the_nodes_that_it_has_now(world):
    night = fleet(fleet(world(), 2, "web", pool="web"), 3, "db")
    night.apply("all")
    night.play(HOUR)
    assert profiles(night)["all"]["done"] == 5
    night.cluster.patch(POLICIES, "all", {"spec": {"nodes": "pool=web"}})
    night.play(60)
    assert profiles(night)["all"]["done"] + profiles(night)["all"]["notDue"] == 2
    night.cluster.delete(POLICIES, "all")
    night.play(60)
    assert "all" not in profiles(night)


def test_budgets_that_are_held_for_one_reason_give_it_once(world):
    night = fleet(world(), 2)
    night.add("down", ready="False")
    night.apply("all", budgets=[{"max": 1, "per": ZONE}, {"max": "10%"}])
    night.play(60)
    assert ["use up the budget" in hold["text"] for hold in profiles(night)["all"]["holds"]] == [True]
