"""A sync from someone else's package, and the built-in ones as parts that can be taken out."""

import json
import os
import re
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from queueworker.errors import QueueworkerError
from queueworker.formats.times import timestamp, utcnow
from queueworker.kube.client import STRATEGIC
from queueworker.kube.objects import NODES
from queueworker.syncs import BUILT_IN
from tests.support.probes import Listener
from tests.support.rig import until

ROOT = Path(__file__).parents[2]
THEIRS = {"key": "theirs", "effect": "NoSchedule"}
OURS = {"key": "example.com/unhealthy", "effect": "NoSchedule"}
SYNCS = {"taintWhenBad": {"condition": "DiskPressure", "after": "1h"}}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    install = [sys.executable, "-m", "pip", "install", "--target", target, ROOT / "docs/examples/taint-sync"]
    subprocess.run(install, check=True, capture_output=True)
    return target


@pytest.fixture
def rig(rig, package, monkeypatch):
    monkeypatch.syspath_prepend(package)
    rig.env["PYTHONPATH"] = str(package)
    rig.configure(syncs=SYNCS)
    return rig


def report(rig, name, status, seconds_ago):
    since = seconds_ago and timestamp(utcnow() - timedelta(seconds=seconds_ago))
    conditions = [{"type": "DiskPressure", "status": status, "lastTransitionTime": since}]
    rig.kube.request("PATCH", NODES.path(name, "status"), {"status": {"conditions": conditions}}, STRATEGIC)


def taints(rig, name):
    return rig.fleet.node(name)["spec"].get("taints")


def test_the_example_gets_everything_from_the_engine(rig):
    for name, seconds_ago in (("bad", 4000), ("broken", None), ("paused", 4000)):
        rig.fleet.add_node(name, spec={"taints": [THEIRS]})
        report(rig, name, "True", seconds_ago)
    rig.fleet.add_node("soon")
    assert "patch, for taintWhenBad/bad: DiskPressure has been True since" in rig.cli("plan")
    rig.cli("pause", "--node", "paused")
    worker = Listener()
    rig.spawn("work", "--listen", worker.address)
    rig.start("watch", "write")
    until(lambda: taints(rig, "bad") == [THEIRS, OURS])
    until(lambda: list(rig.queue().failing) == ["taintWhenBad/broken"])
    assert "attempts: TypeError: fromisoformat" in rig.cli("explain", "broken")
    assert "taintWhenBad: DiskPressure has been True since" in rig.cli("explain", "bad")
    assert [entry["object"] for entry in rig.json("journal", "--sync", "taintWhenBad")] == ["nodes/bad"]
    assert worker.value("controller_runtime_reconcile_total", controller="taintWhenBad", result="error")

    report(rig, "soon", "True", 3598)  # Nothing changes after this, so only its timer can taint it.
    until(lambda: taints(rig, "soon") == [OURS])
    for name in ("soon", "bad", "broken"):
        report(rig, name, "False", 1)
    until(lambda: (taints(rig, "soon"), taints(rig, "bad"), rig.queue().failing) == (None, [THEIRS], {}))
    assert (rig.resync(), taints(rig, "paused")) == ([], [THEIRS])
    rig.cli("resume", "--node", "paused")
    until(lambda: taints(rig, "paused") == [THEIRS, OURS])
    assert "Sync taintWhenBad is paused" in rig.cli("pause", "--sync", "taintWhenBad")


@pytest.mark.parametrize(
    ("syncs", "problem"),
    [
        ("taintWhenBad:", "syncs.taintWhenBad.condition: required"),
        ("taintWhenBad: {condition: X, aftr: 1m}", 'unknown key (did you mean "after"'),
        ("taintWhenBad: {condition: X, after: 1w}", "1h30m or 3d"),
        ("taintwhenBad: {condition: X}", 'no such sync is installed (did you mean "taintWhenBad"'),
        ("masters: {}", "and not node, masters"),
    ],
)
def test_a_mistake_in_its_settings_is_named(rig, syncs, problem):
    rig.settings.write_text(f"syncs:\n  {syncs}\n")
    for command in ("watch", "work"):
        assert re.search(f"settings.yaml:2: .*{re.escape(problem)}", rig.cli(command, code=2))
    rig.cli("validate", code=2)


def test_a_laptop_without_the_plugin_can_still_pause(rig):
    rig.settings.write_text("syncs: {elsewhere: {any: thing}}")
    assert "Everything is paused" in rig.cli("pause")


@pytest.mark.parametrize("folder", BUILT_IN)
def test_removing_a_sync_is_deleting_its_folder_and_one_line(rig, tmp_path, folder):
    shutil.copytree(ROOT / "queueworker", tmp_path / "queueworker")
    shutil.rmtree(tmp_path / "queueworker/syncs" / folder)
    listing = tmp_path / "queueworker/syncs/__init__.py"
    listing.write_text(re.sub(f'.*"{folder}".*\n', "", listing.read_text()))
    rig.fleet.add_node("bad")
    report(rig, "bad", "True", 4000)
    argv = [sys.executable, "-m", "queueworker", "plan", "-o", "json"]
    plan = json.loads(subprocess.check_output(argv, cwd=tmp_path, env=os.environ | rig.env))
    syncs = {change["key"].partition("/")[0] for change in plan["changes"]}
    assert syncs == {"masters", "taintWhenBad"} - {folder}


def test_the_engine_mentions_no_sync():
    files = [
        f
        for d in ("queueworker/engine", "watchers")
        for f in (ROOT / d).rglob("*")
        if f.suffix in (".py", ".lua") and f.name != "sentinel.py"  # Redis has masters of its own.
    ]
    words = re.compile(
        r"master|machine|maintenance|profile|drain|ConfigOK|node.?config|update.state", re.IGNORECASE
    )
    assert len(files) > 40
    assert [
        f"{file.name}: {line}"
        for file in files
        for line in file.read_text().splitlines()
        if words.search(line)
    ] == []


def test_no_shared_report_page_or_command_names_a_sync():
    folders = ("cli", "controls", "dashboard", "reports", "terminal", "world")
    files = [f for d in folders for f in (ROOT / "queueworker" / d).rglob("*.*") if f.suffix != ".pyc"]
    words = re.compile(r"masters|machines|maintenance|cloud\.sap|ConfigOK|node.?config", re.IGNORECASE)
    assert len(files) > 40
    assert [file.name for file in files if words.search(file.read_text())] == []


def test_the_architecture_names_every_redis_key():
    source = "".join(
        f.read_text()
        for d in ("queueworker", "watchers")
        for k in ("py", "lua")
        for f in (ROOT / d).rglob(f"*.{k}")
    )
    used = {*re.findall(r"qw:([a-z-]+)", source), *re.findall(r"at\(\w+, '(\w+)'\)", source)}
    table = (ROOT / "docs/reference/architecture.md").read_text().partition("## Redis keys")[2]
    assert len(used) > 25
    assert used - set(re.findall(r"`(?:QUEUE:)?([a-z-]+)", table)) == set()


def test_a_wait_that_times_out_says_what_it_saw():
    fleet = {"a": "waiting"}
    with pytest.raises(QueueworkerError, match=r"(?s)fleet\['a'\] == 'done'.*fleet\['a'\] = 'waiting'"):
        until(lambda: fleet["a"] == "done", timeout=0)


def test_processes_agree_on_settings_that_hold_a_set():
    program = """
from queueworker.contract.node_sync import PluginSync
from queueworker.engine.catalog import Catalog
from queueworker.engine.settings import Settings
from queueworker.plugins import NodeSync
class Some(NodeSync):
    names: set[str] = set("abcdefgh")
    def decide(self, node, now): pass
print(Catalog(Settings(), [PluginSync("some", Some(), "ns")], [], []).layout)
"""
    command = [sys.executable, "-c", program]
    assert len({subprocess.check_output(command, env={"PYTHONHASHSEED": seed}) for seed in "12"}) == 1
