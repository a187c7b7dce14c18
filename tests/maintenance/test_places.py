"""A place survives the loss or hand edit of any one label or annotation."""

from itertools import product, starmap

import pytest

from queueworker.kube.objects import annotations_of, labels_of
from tests.support.maintenance import cycle, data, go, state_of
from tests.support.names import (
    CHAINS,
    CORDON,
    DATA,
    DRAINED,
    IN_MAINTENANCE,
    OPERATIONAL,
    PLACE,
    PROFILE_LABEL,
    REQUIRED,
    STATE_LABEL,
    VISITS,
)

LABELS = {"due": "", "zone": "a", PROFILE_LABEL: "p"}
ROOM = {"room": ("maxMaintenance", {"max": 1, "profile": "p", "groupBy": "zone"})}
DEEP = "[" * 1000 + "]" * 1000
UNCORDON = {"spec": {"unschedulable": None}}


def relabel(key, value):
    return {"metadata": {"labels": {key: value}}}


def reannotate(key, value):
    return {"metadata": {"annotations": {key: value}}}


EDITS = [
    *(relabel(key, value) for key in (STATE_LABEL, PROFILE_LABEL, "zone") for value in (None, "operational")),
    *starmap(reannotate, product((DATA, PLACE, CORDON, CHAINS, DRAINED, VISITS), (None, "{}", "x", DEEP))),
    reannotate(DATA, data(p=[OPERATIONAL])[DATA]),
    reannotate(DATA, data(p=[REQUIRED])[DATA]),
    reannotate(DATA, data(p=[IN_MAINTENANCE])[DATA]),
    reannotate(CORDON, "other"),
]


@pytest.fixture
def pair(world):
    """n holds the only place, and w waits for it."""

    def build(profile=None, checks=ROOM, passes=4, **options):
        built = world({"p": profile or cycle("room", "cordon", on_leave="uncordon")}, checks, **options)
        for name in "nw":
            built.add(name, LABELS)
            for _ in range(passes if name == "n" else 3):
                built.step(name)
        assert [state_of(built.node(name), "p") for name in "nw"] == [IN_MAINTENANCE, REQUIRED]
        return built

    return build


def admitted(world, name="w"):
    world.settle(name)
    return state_of(world.node(name), "p") == IN_MAINTENANCE


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: str(edit)[13:90])
def test_no_single_edit_frees_a_place_or_strands_a_node(pair, edit):
    triggers = {"go_on": ("alterLabel", {"key": "drained"})}
    world = pair(cycle("room", "drain && go_on", on_leave="uncordon"), passes=2, triggers=triggers)
    before = world.node()
    world.edit("n", edit)
    assert not admitted(world)
    plan = world.settle()[-1]
    assert not admitted(world)
    if plan.error or plan.report.stalls:  # It needs a person, and says so.
        [(part, values)] = edit["metadata"].items()
        world.edit("n", {"metadata": {part: {key: before["metadata"][part][key] for key in values}}})
    world.edit("n", relabel("done", ""))
    world.settle()
    assert (world.node()["spec"], "drained" in labels_of(world.node())) == ({}, True)
    assert annotations_of(world.node()).keys() == {DATA, VISITS}
    assert admitted(world)


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: str(edit)[13:90])
def test_a_node_goes_through_whenever_an_edit_comes_and_is_taken_back(world, edit):
    triggers = {
        "reboot": ("alterLabel", {"key": "done"}),
        "clear": ("alterLabel", {"key": "due", "remove": True}),
    }
    profile = cycle("room", "cordon", "drain && reboot", on_leave="clear && uncordon")
    world = world({"p": profile}, ROOM, triggers=triggers)
    [(part, values)] = edit["metadata"].items()
    [(key, value)] = values.items()
    for comes, lasts in product(range(6), range(8)):
        name = f"n-{comes}-{lasts}"
        world.add(name, LABELS)
        for _ in range(comes):
            world.step(name, seconds=1)
        world.edit(name, edit)
        for _ in range(lasts):
            world.step(name, seconds=1)
        if world.node(name)["metadata"][part].get(key) == value:
            world.edit(name, {"metadata": {part: {key: LABELS.get(key)}}})
        world.settle(name)
        node = world.node(name)
        assert (state_of(node, "p"), node["spec"], "done" in labels_of(node)) == (OPERATIONAL, {}, True), name


@pytest.mark.parametrize("edit", [relabel(PROFILE_LABEL, None), reannotate(DATA, None)])
def test_lifting_our_cordon_frees_the_place_of_a_node_that_was_tampered_with(pair, edit):
    world = pair()
    world.edit("n", edit)
    world.settle()
    assert not admitted(world)
    world.edit("n", UNCORDON | relabel("due", None))
    world.settle()
    assert admitted(world)


def test_a_holder_without_its_profile_is_named_with_the_remedy(pair):
    for profile, remedy, edit in (
        (None, "`kubectl uncordon n`", UNCORDON),
        (cycle("room"), f"`kubectl annotate node n {PLACE}-`", reannotate(PLACE, None)),
    ):
        world = pair(profile)
        world.edit("n", relabel(PROFILE_LABEL, "q"))
        [stall] = world.settle()[-1].report.stalls
        assert stall.text.startswith("n keeps its place")
        assert stall.text.endswith(remedy)
        world.edit("n", edit)
        assert world.settle()[-1].report.stalls == ()
        assert admitted(world)


def test_a_waiter_whose_annotation_says_in_maintenance_is_admitted_first(pair):
    world = pair(cycle("room", enter="drain", on_leave="uncordon"))
    world.edit("w", {"metadata": {"annotations": data(p=[IN_MAINTENANCE, REQUIRED])}})
    assert not admitted(world)
    assert world.node("w")["spec"] == {}


def test_an_inherited_holder_that_lost_its_annotation_before_we_saw_it_counts_until_uncordoned(world):
    world = world({"p": cycle("room", "cordon")}, ROOM)
    world.add("n", LABELS | {STATE_LABEL: IN_MAINTENANCE}, spec={"unschedulable": True})
    world.add("w", LABELS)
    assert "kubectl uncordon n" in world.settle()[-1].report.stalls[0].text
    assert not admitted(world)
    world.edit("n", UNCORDON | relabel("due", None))
    world.settle()
    assert admitted(world)


def test_a_cordon_while_waiting_is_no_place(pair):
    profile = cycle("room", on_leave="uncordon")
    profile[REQUIRED]["enter"] = "cordon"
    world = pair(profile)
    assert world.node("w")["spec"] == {"unschedulable": True}
    world.edit("n", relabel("done", ""))
    world.settle()
    assert admitted(world)


def test_the_place_lasts_until_the_next_state_has_uncordoned(pair):
    profile = cycle("room", "cordon")
    profile[OPERATIONAL]["enter"] = "uncordon"
    world = pair(profile)
    world.edit("n", relabel("done", ""))
    world.step()
    assert (state_of(world.node(), "p"), admitted(world)) == (OPERATIONAL, False)
    world.step()
    assert admitted(world)


def test_a_mistyped_profile_counts_every_node(pair):
    world = pair(checks={"room": ("maxMaintenance", {"max": 1, "profile": "pp"})})
    assert not admitted(world)
    assert 'no profile is named "pp" (did you mean "p"?)' in world.sync.files.in_force().warnings[0]


@pytest.mark.parametrize(
    "way_in",
    [{"on_admit": "drain && take"}, {"enter": "take && drain"}, {"on_admit": "drain", "enter": "take"}],
)
def test_a_lock_holds_wherever_its_label_is_set_and_if_it_is_removed_by_hand(pair, way_in):
    triggers = {
        "take": ("alterLabel", {"key": "lock"}),
        "free": ("alterLabel", {"key": "lock", "remove": True}),
    }
    profile = cycle("!locked", on_leave="free && uncordon", **way_in)
    world = pair(profile, {"locked": ("anyLabel", {"key": "lock"})}, passes=2, triggers=triggers)
    assert world.sync.files.in_force().warnings == ()
    world.settle()
    world.edit("n", relabel("lock", None))
    assert not admitted(world)
    world.edit("n", relabel("done", ""))
    world.settle()
    assert admitted(world)


def test_a_dead_holder_and_a_fleet_that_is_held_up_are_reported(pair):
    world = pair(max_not_ready=10)
    world.edit("n", {"status": {"conditions": []}})
    assert world.step(seconds=3599).report.stalls == ()
    assert "more than 1h, and is NotReady" in world.step(seconds=2).report.stalls[0].text
    world.add("down", ready="False")
    assert [stall.cause for stall in world.step("w").report.stalls] == ["maxNotReady"]


def test_a_profile_that_leaves_while_still_due_backs_off_and_recovers(world):
    profile = cycle(leave="due") | {OPERATIONAL: {"transitions": [go("due", REQUIRED)]}}
    world = world({"default": profile})
    world.add("n", {"due": ""})
    plans = [world.step(seconds=0.1) for _ in range(150)]
    assert len([plan for plan in plans if plan.node_patch]) <= 14
    assert (state_of(world.node()), plans[-1].warnings[0].reason) == (OPERATIONAL, "MaintenanceLoop")
    assert "4 times in a row, so it rests for 20s" in plans[-1].report.stalls[0].text
    world.edit("n", relabel("due", None))
    assert world.step(seconds=1).report.stalls == ()
    world.edit("n", relabel("due", ""))
    assert world.step(seconds=30).node_patch


def test_maintenance_that_is_asked_for_again_and_again_is_no_loop(world):
    world = world({"default": cycle(leave="!due")})
    world.add("n")
    for due in ["", None] * 6:
        world.edit("n", relabel("due", due))
        world.now += world.now.resolution
        world.settle()
        assert state_of(world.node()) == (OPERATIONAL if due is None else IN_MAINTENANCE)
