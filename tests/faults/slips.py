"""People's slips. Each is made while the budget is full and nodes wait, and is noticed after a while."""

import json
import signal
import time
from contextlib import contextmanager, suppress
from secrets import token_hex

import yaml

from queueworker.contract import Pauses
from queueworker.engine.process.pause_switch import PauseSwitch
from queueworker.kube.failures import Conflict
from queueworker.kube.objects import CONFIG_MAPS, NODES, PODS, dig, labels_of, name_of, pick, uid_of
from queueworker.kube.patches import merged
from tests.faults.checker import DATA, STATE, entries_of, is_cordoned
from tests.faults.faults import FAULTS, at_best, end_mortal
from tests.faults.world import BUDGET
from tests.support.draining import protect
from tests.support.maintenance import data
from tests.support.rig import BUDGETS, ROLES, until

SLIPS = {}
PAUSES = "queueworker/queueworker-pause"
PROFILE = "cloud.sap/maintenance-profile"
STATES = ("operational", "maintenance-required", "in-maintenance")
OUR_ANNOTATIONS = (
    DATA,
    *(
        f"queueworker.dev/{name}.v1"
        for name in ("place", "cordon", "drains", "drained", "visits", "survey", "standing")
    ),
)
UNNOTICED_FOR = 3
HAND_EDITS = [
    [("labels", STATE, value) for value in (None, "typo", *STATES)],
    [("annotations", DATA, data(default=[state])[DATA]) for state in STATES],
    *([("annotations", key, value) for value in (None, "{}", "other")] for key in OUR_ANNOTATIONS),
]
# None of these asks for more than the budget that the checker knows.
FILE_EDITS = [
    (f"max: {BUDGET}", f"max: {BUDGET}\n      profile: defualt"),
    (f"max: {BUDGET}", "max: 1"),
    (f"max: {BUDGET}", f"mxa: {BUDGET}"),
    ("groupBy:", "groupby:"),
    ("name: default", "name: defualt"),
    ("room && zone", "room && zoen"),
    ("profiles:", "profiles: ["),
]
SETTINGS_EDITS = [
    {"masters": {"enabled": False}},
    {"machines": {"enabled": False}},
    {"nodeConfig": {"enabled": False}},
    {"maintenance": {"file": None}},
    {"maintenance": {"maxNotReady": "1%"}},
    {"writer": {"inFlight": 4}},
]


def slip(function):
    SLIPS[function.__name__] = function
    return function


@contextmanager
def a_full_budget(world, random):
    """Gives nodes that hold a place and cannot finish their drains, and nodes that are due and have none."""

    def holders():
        return [name for name in names if is_cordoned(world.kube.get(NODES, name))]

    # Two edits of one node can defeat a budget, so a node rests until its last one must have been repaired.
    rested = [name for name in world.churn.names if name not in world.edited[-20:]]
    names = random.sample(rested, 3 * BUDGET)
    with world.churn.held:
        for name in names:
            metadata = {
                "labels": {"node": uid_of(world.fleet.node(name))},
                "finalizers": ["example.com/slow"],
            }
            world.fleet.add_pod(f"slow-{token_hex(4)}", name, metadata)
            world.fleet.label(name, {"due": ""})
    at_best(lambda: len(holders()) == BUDGET, 10)
    held = holders()
    yield held, [name for name in names if name not in held]
    let_slow_pods_go(world)


def let_slow_pods_go(world):
    for pod in world.kube.items(PODS):
        if pod["metadata"].get("finalizers"):
            world.fleet.edit(f"default/{name_of(pod)}", {"metadata": {"finalizers": None}}, PODS)


def edit_by_hand(world, name, change):
    """`change` gives the edit from the Node as it is, or None."""
    world.edited.append(name)
    while True:
        with world.churn.held, suppress(Conflict):
            node = world.fleet.node(name)
            if edit := change(node):
                guarded = {"metadata": edit | pick(node["metadata"], "resourceVersion")}
                world.checker.note_hand_edit(world.fleet.edit(name, guarded))
            return


@slip
def our_labels_and_annotations_are_edited(world, random):
    with a_full_budget(world, random) as (holders, waiters):
        edits = {name: random.choice(random.choice(HAND_EDITS)) for name in holders + waiters[:3]}
        for name, (part, key, value) in edits.items():
            edit_by_hand(world, name, lambda _, edit={part: {key: value}}: edit)
        time.sleep(UNNOTICED_FOR)
        for name, (
            part,
            key,
            value,
        ) in edits.items():  # What still stands is removed, as our Warning advises.

            def removal(node, part=part, key=key, value=value):
                return value and dig(node, "metadata", part, key) == value and {part: {key: None}}

            edit_by_hand(world, name, removal)


@slip
def profiles_are_relabelled(world, random):
    def put_back(node):
        """A node that was admitted under the other profile meanwhile stays with that one."""
        other = dig(entries_of(node), "other", "Current") == "in-maintenance"
        return {"labels": {PROFILE: "other" if other else None}}

    with a_full_budget(world, random) as (holders, waiters):
        for name in (names := holders + waiters[:3]):
            edit = {"labels": {PROFILE: random.choice(["defualt", "other", "default--other"])}}
            edit_by_hand(world, name, lambda _, edit=edit: edit)
        time.sleep(UNNOTICED_FOR)
        for name in names:
            edit_by_hand(world, name, put_back)


@contextmanager
def edited(file, change):
    before = file.read_text()
    assert change(before) != before
    file.write_text(change(before))
    yield
    file.write_text(before)


@slip
def the_maintenance_file_is_edited(world, random):
    with a_full_budget(world, random):
        for edit in random.sample(FILE_EDITS, 2):
            with edited(world.rig.directory / "maintenance.yaml", lambda text, e=edit: text.replace(*e)):
                time.sleep(UNNOTICED_FOR)


@slip
def the_settings_are_edited_for_one_process(world, random):
    """It gets to lead with them before it is replaced again."""
    role, edit = random.choice(ROLES), random.choice(SETTINGS_EDITS)

    def is_up():
        return world.rig.member(world.mortals[role])

    with a_full_budget(world, random):
        until(is_up)
        with edited(world.rig.settings, lambda text: json.dumps(merged(yaml.safe_load(text), edit))):
            world.mortals[role].terminate()
            assert world.mortals[role].wait(30) == 0
            world.mortals[role] = world.spawn(role)
            until(is_up)
    time.sleep(UNNOTICED_FOR)
    end_mortal(world, role, signal.SIGTERM)
    until(is_up)


@slip
def etcd_is_restored(world, random):
    """The holders in the backup have left since, and others have taken their places."""
    cluster = world.rig.cluster
    with a_full_budget(world, random), world.churn.held:
        backup = cluster.save()
    time.sleep(2 * UNNOTICED_FOR)
    with world.churn.held:
        cluster.apiserver.kill()
        cluster.apiserver.wait()
        world.checker.end_era()
        with cluster.restoring(backup):
            world.checker.begin_era()
    until(lambda: "sync.maintenance" in Pauses(world.kube.get(CONFIG_MAPS, PAUSES)).all)
    time.sleep(UNNOTICED_FOR)
    let_slow_pods_go(world)  # They were in the backup too.
    PauseSwitch(world.kube, "queueworker").resume("sync.maintenance", "the restore was meant", "the soak")


@slip
def drains_are_interrupted_and_something_crashes(world, random):
    """Each holder gets a pod that a budget protects until the interrupt has won, and that must then stay."""

    def is_stopping(name):
        return "stop" in labels_of(world.fleet.node(name))

    with a_full_budget(world, random) as (holders, _), world.churn.held:
        protect(world, "guard", {"guarded": "yes"})
        for name in holders:
            labels = {"node": uid_of(world.fleet.node(name)), "guarded": "yes"}
            world.fleet.add_pod(f"guarded-{token_hex(4)}", name, {"labels": labels})
            node = world.fleet.label(name, {"stop": ""})
            if not is_cordoned(node) or "rebooted" in labels_of(node):  # It was replaced, or has drained.
                world.fleet.label(name, {"stop": None})
        time.sleep(random.uniform(0, 0.1))
        FAULTS[random.choice(["kill_work", "kill_write", "redis_restarts_empty"])](world, random)
        until(lambda: not any(map(is_stopping, holders)))
        world.fleet.delete("default/guard", BUDGETS)
        time.sleep(2 * UNNOTICED_FOR)
