"""Policies, exceptions and forecasts against the API server, with kubectl."""

import json
import subprocess
from random import Random

import pytest
import yaml

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.kube.objects import CRDS, condition_of, dig
from queueworker.sandbox.programs import program
from queueworker.syncs.maintenance.checks.requested import REQUESTS
from queueworker.syncs.maintenance.policy.spec import POLICIES, Spec
from queueworker.syncs.maintenance.record import NodeRecord
from tests.support.draining import protect
from tests.support.maintenance import History
from tests.support.names import IN_MAINTENANCE, REQUIRED
from tests.support.nights import EXAMPLES, MASTER, ZONE
from tests.support.rig import until

FROZEN = {"freezes": [{"from": "2020-01-01", "to": "2999-01-01"}]}


def manifest(spec, name="web"):
    head = {"apiVersion": POLICIES.api_version, "kind": "MaintenancePolicy"}
    return yaml.safe_dump(head | {"metadata": {"name": name}, "spec": spec})


def kubectl(rig, *arguments, stdin="", fails=False):
    argv = [
        program("kubectl"),
        f"--kubeconfig={rig.cluster.kubeconfig}",
        f"--cache-dir={rig.directory}/cache",
    ]
    done = subprocess.run([*argv, *arguments], input=stdin, capture_output=True, text=True)
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done.stderr if fails else done.stdout


SLIPS = {
    "write a label selector": {"nodes": "pool: web"},
    "write a time zone": {"timeZone": "Europe/Berlim"},
    "write days like": {"windows": [{"days": "Mon-Thr"}]},
    "write a time of day": {"windows": [{"start": "25:00"}]},
    "start equals end": {"windows": [{"start": "22:00", "end": "22:00"}]},
    "it ends before it begins": {"freezes": [{"from": "2026-12-15", "to": "2026-01-05"}]},
    "must be of type date": {"freezes": [{"from": "15.12.2026"}]},
    "write a number above 0": {"budgets": [{"max": 0}]},
    "at least 1 items": {"budgets": []},
    "write it like 30s": {"waves": [{"name": "a", "nodes": "a", "soak": "15"}]},
    'unknown field "spec.window"': {"window": []},
    "Unsupported value": {"reboot": "always"},
}


def test_slips_are_refused_by_the_api_server_and_offline_and_the_examples_by_neither(rig):
    slips = "---\n".join(manifest(spec, f"slip-{n}") for n, spec in enumerate(SLIPS.values()))
    refusal = kubectl(rig, "apply", "-f", "-", stdin=slips, fails=True)
    assert ([text for text in SLIPS if text not in refusal], list(rig.kube.items(POLICIES))) == ([], [])
    (file := rig.directory / "slips.yaml").write_text(slips)
    assert rig.cli("validate", file, code=2).count("slips.yaml:") == len(SLIPS)
    for example in (EXAMPLES / "policies").iterdir():
        assert "created" in kubectl(rig, "apply", "-f", example)
        assert "  policy " in rig.cli("validate", example)


def test_the_crd_describes_every_field_that_the_code_reads(rig):
    def fields(schema):
        inner = schema.get("items", schema).get("properties", {})
        assert [name for name, field in inner.items() if not field.get("description")] == []
        return {name: fields(field) for name, field in inner.items()}

    [version] = rig.kube.get(CRDS, str(POLICIES))["spec"]["versions"]
    root = version["schema"]["openAPIV3Schema"]["properties"]
    assert fields(root["status"])
    assert fields(root["spec"]).keys() == {field.alias for field in Spec.model_fields.values()}
    assert fields(root["spec"])["drain"].keys() == Spec().drain.model_dump(by_alias=True).keys()


@pytest.mark.long
def test_a_policy_needs_no_file_and_kubectl_can_follow_it_through_a_freeze_and_an_exception(rig, agents):
    for name in ("a", "b"):
        rig.fleet.add_node(name, {"pool": "web"})
        agents.start(name).sentinel.touch()
    rig.start()
    assert rig.resync() == []
    kubectl(rig, "apply", "-f", "-", stdin=manifest(FROZEN))
    kubectl(rig, "wait", "maintenancepolicy/web", "--for=jsonpath={.status.waiting}=2", "--timeout=60s")
    assert "2999-01-02T00:00:00Z" in kubectl(rig, "get", "maintenancepolicies")
    assert "frozenUntil=2999-01-01" in rig.cli("explain", "a")
    assert "did you mean" in rig.cli("pause", "--profile", "wbe", code=2)
    assert "no node matches" in rig.cli("expedite", "-l", "pool=wbe", "--for=1h", "--reason=x", code=1)

    # A request passes the first in line, which the freeze holds.
    assert "The node is in maintenance" in rig.cli("take", "b", "--reason=x", "--wait")
    rig.cli("release", "b")
    assert "That is 2 nodes" in rig.cli("expedite", "-l", "pool=web", "--for=1h", "--reason", "a CVE")
    assert "the nodes pool=web are expedited by admin" in rig.cli("status")
    kubectl(rig, "wait", "maintenancepolicy/web", "--for=condition=Progressing=false", "--timeout=60s")
    assert [agents.all[name].reboot_count for name in "ab"] == [1, 1]
    assert "expedite nodes pool=web for 1h, by admin: a CVE" in rig.cli("rollout", "web", "--since=1h")
    rig.cli("expedite", "--end")
    assert rig.cli("expedite", "--end", code=1).endswith(": nothing is expedited\n")
    assert "expedited" not in until(lambda: rig.settle() or rig.cli("status"))
    until(lambda: "ended" in str(dig(rig.kube.get(POLICIES, "web"), "status", "announced")))
    assert rig.resync() == []


def seeded_fleet(rig, agents, seed):
    random = Random(seed)
    names = [f"{letter}-node" for letter in random.sample("abcdefghijklmnop", 7)]
    canary, master, requested, budgeted, marked, *_ = names
    for name in names:
        labels = {ZONE: random.choice("xy")} | (
            {"canary": ""} if name == canary else {MASTER: ""} if name == master else {}
        )
        rig.fleet.add_node(name, labels)
        agents.start(name).sentinel.touch()
    rig.fleet.add_pod("db", budgeted, {"labels": {"app": "db"}})
    protect(rig, "db", {"app": "db"})
    rig.fleet.add_pod("train", marked, {"annotations": {"karpenter.sh/do-not-disrupt": "true"}})
    head = {"apiVersion": REQUESTS.api_version, "kind": "MaintenanceRequest", "metadata": {"name": "disk"}}
    rig.kube.create(REQUESTS, head | {"spec": {"nodeName": requested, "duration": "1s"}})
    until(
        lambda: sum(bool(dig(each, "status", "rebootRequired")) for each in rig.kube.items(NODE_AGENTS)) == 7
    )
    return names


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2])
def test_the_forecast_is_true(rig, agents, seed):
    names = seeded_fleet(rig, agents, seed)
    spec = {
        "budgets": [{"max": 1, "per": ZONE}, {"max": "20%"}],
        "drain": {"giveUpAfter": "2s"},
        "gather": "4s",
    }
    spec["waves"] = [{"name": "canaries", "nodes": "canary", "soak": "1s"}]
    (file := rig.directory / "policy.yaml").write_text(manifest(spec))
    before = len(rig.writes())
    alone = {"REDIS_URL": "", "QUEUEWORKER_SETTINGS": ""}
    foreseen = json.loads(rig.cli("forecast", "-f", file, "--assume=2s", "-o", "json", env=alone))
    assert rig.writes()[before:] == []

    history = History(rig)
    rig.start("watch", "work", "work", "write")
    kubectl(rig, "apply", "-f", file)

    def last_visits():
        found = {name: NodeRecord.read(rig.fleet.node(name)).visits for name in names}
        return all(each and each[-1].left for each in found.values()) and found

    visits = until(lambda: not history.now_in(IN_MAINTENANCE) and last_visits(), timeout=120)
    done = sorted((visit.admitted, name) for name in names for visit in visits[name] if visit.ended == "done")
    assert [visit["node"] for visit in foreseen["visits"]] == [name for _, name in done]
    assert (
        sorted(each["node"] for each in foreseen["blocked"]) == history.now_in(REQUIRED) == sorted(names[3:5])
    )
    for each in foreseen["blocked"]:
        until(lambda each=each: each["cause"] in rig.cli("explain", each["node"]))
    assert condition_of(rig.kube.get(POLICIES, "web"), "Halted")["status"] == "False"


def test_a_forecast_needs_nothing_of_ours_in_the_cluster(rig):
    for crd in list(rig.kube.items(CRDS)):
        rig.remove_crd(crd["metadata"]["name"])
    rig.fleet.add_node("n")
    (file := rig.directory / "policy.yaml").write_text(
        manifest({"requires": "no_alerts", "notify": ["slack"]})
    )
    alone = {"REDIS_URL": "", "QUEUEWORKER_SETTINGS": ""}
    said = rig.cli("forecast", "-f", file, "--all-due", "--at", "22:00", env=alone)
    assert "1 of 1 node, done at about 22:08 (assuming 8m a node)" in said
    assert "the check no_alerts lets every node go" in said
    assert "try --all-due" in rig.cli("forecast", "-f", file, env=alone)
    assert "is not a time" in rig.cli("forecast", "--at", "soon", code=2, env=alone)


def test_a_dry_run_says_so_and_shows_the_forecast(rig, agents):
    rig.configure(dryRun=True)
    rig.fleet.add_node("n")
    agents.start("n").sentinel.touch()
    kubectl(rig, "apply", "-f", "-", stdin=manifest({}))
    rig.start()
    said = until(lambda: "1 of 1 node" in (text := rig.cli("rollout")) and text)
    assert "This is a dry run" in said
    assert "status" not in rig.kube.get(POLICIES, "web")
