import json
from secrets import token_hex

import pytest

from queueworker.kube.objects import CONFIG_MAPS, Resource, json_annotation, name_of, pick, uid_of
from queueworker.kubelet_config import records
from queueworker.kubelet_config.kubelet import DEFAULT
from queueworker.sandbox.processes import free_port
from tests.support.rig import until

GOOD, BETTER, INVALID = (f"{DEFAULT}maxPods: {pods}\n" for pods in (1, 2, "many"))
LOCAL = "current is set to the local default, and {} init config was provided"
NOT_STARTED = "the node has not started with it yet"
RBAC = "rbac.authorization.k8s.io/v1"


@pytest.fixture(autouse=True)
def node(rig):
    rig.fleet.add_node("n", {"pool": "a"})


def assign(rig, text):
    config = rig.fleet.add_config(f"c{token_hex(4)}", text)
    rig.fleet.annotate(
        "n", {records.SOURCE: json.dumps(pick(config["metadata"], "namespace", "name", "uid"))}
    )
    return config


def checkpoints(rig):
    rig.settle()
    saved = [
        obj for obj in rig.kube.items(CONFIG_MAPS, "queueworker") if records.CHECKPOINT_PREFIX in name_of(obj)
    ]
    return {name_of(obj).removeprefix(records.CHECKPOINT_PREFIX): obj for obj in saved}


def last_known_good(rig):
    return json_annotation(rig.fleet.node("n"), records.STATE).get("lastKnownGood")


def overwrite_checkpoint(rig, uid, obj):
    [worker] = [process for process in rig.processes if "work" in process.args and process.poll() is None]
    worker.terminate()
    worker.wait()
    rig.fleet.delete(records.checkpoint_id("queueworker", uid), CONFIG_MAPS)
    rig.kube.create(CONFIG_MAPS, obj)
    until(lambda: rig.context.view().get(CONFIG_MAPS, records.checkpoint_id("queueworker", uid)))
    return rig.start("work")[0]


@pytest.fixture
def fetch(rig, tmp_path):
    """As the kubelet of n, with the Role from the docs and no Redis."""
    config = json.loads(rig.cluster.kubeconfig.read_text())
    config["users"][0]["user"]["token"] = rig.cluster.kubelet_token
    (tmp_path / "kubelet.conf").write_text(json.dumps(config))
    metadata = {"namespace": "queueworker", "name": f"read-{token_hex(4)}"}
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
    rig.kube.create(Resource(RBAC, "roles"), {"metadata": metadata, "rules": rules})
    binding = {
        "roleRef": {"kind": "Role", "name": metadata["name"]},
        "subjects": [{"kind": "Group", "name": "system:nodes"}],
    }
    rig.kube.create(Resource(RBAC, "rolebindings"), {"metadata": metadata} | binding)

    def run(kubeconfig=tmp_path / "kubelet.conf", code=0):
        env = {"KUBECONFIG": str(kubeconfig), "REDIS_URL": "", "QUEUEWORKER_SETTINGS": ""}
        run.output = rig.cli("config", "fetch", "n", "--file", tmp_path / "kubelet.yaml", env=env, code=code)
        return (tmp_path / "kubelet.yaml").read_text()

    return run


def test_a_config_passes_its_trial_and_bad_ones_fall_back_to_it(rig, published, fetch):
    rig.configure(nodeConfig={"trial": "1s"})
    rig.start()
    assert (fetch(), published()) == (DEFAULT, None)
    uid = uid_of(rig.fleet.add_config("good", GOOD))
    assert rig.cli("config", "assign", "queueworker/good", "-l", "pool=a") == "node/n assigned\n"
    assert published() == ("Unknown", f'waiting to start with current (UID: "{uid}")', NOT_STARTED)
    assert pick(checkpoints(rig)[uid], "data", "immutable") == {"data": {"kubelet": GOOD}, "immutable": True}
    assert "the sync owns ConfigOK" in rig.cli("config", "report", "n", "--status", "true", code=1)
    assert last_known_good(rig) is None  # more than its trial has passed, but no node has run it

    rig.fleet.edit("queueworker/good", {"data": {"kubelet": BETTER}}, CONFIG_MAPS)
    assert fetch() == GOOD
    assert published() == ("True", f'using current (UID: "{uid}")', "passing all checks")
    until(lambda: last_known_good(rig) == uid)
    for text, stage in (("a: [", "parse"), ("", "parse"), (INVALID, "validate")):
        bad = uid_of(assign(rig, text))
        reason = f'failed to {stage} current (UID: "{bad}")'
        assert published() == ("False", f'using last-known-good (UID: "{uid}")', reason)
        assert set(checkpoints(rig)) == {uid, bad}
    assert "maxPods must be" in rig.events("InvalidKubeletConfig")[-1]["message"]
    assert fetch() == GOOD
    assert rig.resync() == []

    rig.cli("config", "clear", "n")
    assert (published()[0], checkpoints(rig), fetch()) == ("Unknown", {}, DEFAULT)
    assert published() == ("True", "using current (default)", LOCAL.format("no"))


def test_a_node_that_is_down_at_the_end_of_the_trial_falls_back(rig, published, fetch):
    rig.configure(nodeConfig={"trial": "1s"})
    rig.start()
    uid = uid_of(assign(rig, GOOD))
    rig.fleet.report("n", "Unknown")
    rig.settle()
    assert fetch() == GOOD
    reason = f'current failed trial period due to the node not being Ready (UID: "{uid}")'
    until(lambda: published() == ("False", "using last-known-good (default)", reason))
    rig.fleet.report("n", "True")
    assert (published()[0], last_known_good(rig), fetch()) == ("False", None, DEFAULT)


def test_rollback_returns_to_the_last_known_good_until_the_config_is_assigned_again(rig, published, fetch):
    rig.start()
    assert "has only its last-known-good" in rig.cli("config", "rollback", "n", code=1)
    uid = uid_of(rig.fleet.add_config("good", GOOD))
    rig.cli("config", "assign", "queueworker/good", "n")
    assert (published()[0], fetch()) == ("Unknown", GOOD)
    assert rig.cli("config", "rollback", "n") == "node/n returned\n"
    assert (published()[2], fetch()) == (f'current was rolled back (UID: "{uid}")', DEFAULT)
    rig.cli("config", "assign", "queueworker/good", "n")
    assert (published()[0], fetch(), published()[0]) == ("Unknown", GOOD, "True")


def test_a_crash_loop_falls_back_to_the_init_config(rig, published, fetch, tmp_path):
    (tmp_path / "init.yaml").write_text(GOOD)
    rig.configure(nodeConfig={"crashLoopThreshold": 2, "init": "init.yaml"})
    rig.start()
    uid = uid_of(assign(rig, BETTER))
    rig.settle()
    assert [fetch(), fetch(), published()[0], fetch()] == [BETTER, BETTER, "True", GOOD]
    reason = f'current failed trial period due to crash loop (UID: "{uid}")'
    assert published() == ("False", "using last-known-good (init)", reason)
    rig.fleet.annotate("n", {records.SOURCE: None})
    assert published() == ("True", "using current (init)", LOCAL.format("an"))

    away = rig.cluster.write_kubeconfig("away", "x", f"https://127.0.0.1:{free_port()}")
    assert fetch(away, code=1) == GOOD
    assert "was left as it was" in fetch.output
    (tmp_path / "init.yaml").write_text(INVALID)
    assert "maxPods must be" in rig.cli("work", code=2)
    rig.cli("validate", code=2)


def test_a_reboot_is_no_crash(rig, published, fetch):
    def starts():
        return json_annotation(rig.fleet.node("n"), records.STARTS)

    def start_after(boot):
        earlier = pick(starts(), "last", "trial", "first", "count") | boot
        rig.fleet.annotate("n", {records.STARTS: json.dumps(earlier)})
        return fetch(), starts()["count"]

    rig.configure(nodeConfig={"crashLoopThreshold": 2})
    rig.start()
    assign(rig, GOOD)
    rig.settle()
    fetch()
    assert [start_after({"boot": "an-earlier-one"}) for _ in range(2)] == [(GOOD, 1)] * 2
    assert start_after({}) == (GOOD, 2)  # An older `fetch` recorded no boot id.
    assert (published()[0], fetch(), published()[0]) == ("True", DEFAULT, "False")


def test_each_bad_reference_sets_the_overlay_and_keeps_the_message(rig, published):
    rig.start()
    config = assign(rig, GOOD)
    good = pick(config["metadata"], "namespace", "name", "uid")
    _, message, _ = published()
    causes = {
        "{": f"invalid NodeConfigSource, annotation {records.SOURCE} is not valid JSON",
        "{}": "invalid NodeConfigSource, exactly one subfield must be non-nil, but all were nil",
        json.dumps(
            good | {"uid": ""}
        ): "invalid ObjectReference, all of UID, Name, and Namespace must be specified",
        json.dumps(good | {"name": "../x"}): "invalid ObjectReference, UID, Name, or Namespace is malformed",
        json.dumps(
            good | {"namespace": "default"}
        ): 'invalid ObjectReference, Namespace "default" is not allowed',
        json.dumps(good | {"uid": "u"}): (
            f'invalid ObjectReference, UID "u" does not match UID of downloaded ConfigMap "{good["uid"]}"'
        ),
        json.dumps(good | {"uid": "u", "name": "gone"}): (
            'failed to download ConfigMap with name "gone" from namespace "queueworker"'
        ),
    }
    for source, cause in causes.items():
        rig.fleet.annotate("n", {records.SOURCE: source})
        assert published() == ("False", message, f"failed to sync, reason: {cause}")
    rig.fleet.annotate("n", {records.SOURCE: json.dumps(good)})
    assert published() == ("Unknown", message, NOT_STARTED)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (
            "GET .*/queueworker-config-",
            'failed to determine whether object with UID "{}" was already checkpointed',
        ),
        ("POST .*/configmaps", 'failed to save config checkpoint for object with UID "{}"'),
    ],
)
def test_checkpoint_failures_are_published_and_retried(rig, published, request_, cause):
    rig.proxy.on(request_, status=403)
    rig.start()
    uid = uid_of(assign(rig, GOOD))
    assert published() == ("False", "using current (default)", f"failed to sync, reason: {cause.format(uid)}")
    rig.proxy.heal()
    until(lambda: published()[0] == "Unknown")


def test_a_lost_checkpoint_is_restored_while_its_source_exists(rig, published):
    rig.start()
    config = assign(rig, GOOD)
    uid = uid_of(config)
    rig.settle()
    rig.fleet.delete(records.checkpoint_id("queueworker", uid), CONFIG_MAPS)
    assert (set(checkpoints(rig)), published()[0]) == ({uid}, "Unknown")
    rig.fleet.delete(f"queueworker/{name_of(config)}", CONFIG_MAPS)
    rig.fleet.delete(records.checkpoint_id("queueworker", uid), CONFIG_MAPS)
    assert published() == (
        "False",
        "using last-known-good (default)",
        f'failed to load current (UID: "{uid}")',
    )


def test_a_broken_last_known_good_is_logged_and_never_published(rig, published, fetch):
    rig.configure(nodeConfig={"trial": 0})
    rig.start()
    uid = uid_of(assign(rig, GOOD))
    rig.settle()
    fetch()
    until(lambda: last_known_good(rig) == uid)
    bad = uid_of(assign(rig, INVALID))
    rig.settle()
    tampered = records.checkpoint("queueworker", uid, GOOD) | {"data": {"kubelet": BETTER}}
    damaged = {
        "parse": records.checkpoint("queueworker", uid, "["),
        "validate": records.checkpoint("queueworker", uid, INVALID),
    }
    for stage, obj in (damaged | {"load": tampered}).items():
        worker = overwrite_checkpoint(rig, uid, obj)
        error = f'failed to {stage} last-known-good (UID: "{uid}")'
        until(lambda w=worker, e=error: e in [line["error"] for line in rig.logged(w, "sync-failed")])
        assert published() == (
            "False",
            "using last-known-good (default)",
            f'failed to validate current (UID: "{bad}")',
        )


def test_assign_explains_what_it_refuses(rig, published):
    rig.fleet.add_config("invalid", INVALID)
    rig.start()
    assert "maxPods must be" in rig.cli("config", "assign", "queueworker/invalid", "n", code=1)
    assert 'did you mean "invalid"' in rig.cli("config", "assign", "queueworker/invald", "n", code=1)
    assert "nodeConfig.namespaces" in rig.cli("config", "assign", "default/x", "n", code=2)
    assert "no such node" in rig.cli(
        "config", "assign", "queueworker/invalid", "n", "typo", "--force", code=1
    )
    assert "no node matches" in rig.cli("config", "clear", "-l", "pool=b", code=1)
    assert published() is None
    assert rig.json("config", "assign", "queueworker/invalid", "n", "--force") == {
        "assigned": ["n"],
        "failed": {},
    }
    assert published()[0] == "False"
