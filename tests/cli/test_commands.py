import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from queueworker.kube.objects import NODES, Resource
from queueworker.sandbox.fleet import MACHINES, MASTER, small_crd
from queueworker.sandbox.processes import free_port
from queueworker.sandbox.programs import program
from tests.support.rig import until

ROOT = Path(__file__).parents[2]


def children_of(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_install_is_repeatable_and_kubectl_shows_the_condition(rig):
    assert set(rig.json("install").values()) == {"unchanged"}
    printed = yaml.safe_load_all(rig.cli("install", "--print", env={"KUBECONFIG": "/nonexistent"}))
    assert list(dict.fromkeys(obj["kind"] for obj in printed)) == [
        "Namespace",
        "CustomResourceDefinition",
        "ControlPlane",
    ]
    rig.fleet.add_node("a", MASTER)
    rig.start("watch", "work")
    rig.settle()
    kubectl = rig.spawn("get", "controlplanes", f"--cache-dir={rig.directory}", program=[program("kubectl")])
    assert kubectl.wait() == 0
    header, row = kubectl.log.read_text().splitlines()
    assert header.split() == ["NAME", "DEGRADED", "SINCE", "MESSAGE"]
    assert row.endswith("All master node(s) are ready")


def test_status_jobs_and_requeue_follow_a_failing_key(rig):
    assert "no writer is running; start one with `queueworker write`" in rig.cli("status")
    rig.fleet.add_crd(small_crd(MACHINES, "Machine", "Namespaced"))
    rig.fleet.add_node("worker-1", annotations={"cluster.k8s.io/machine": "missing"})
    _, worker, _ = rig.start()
    until(lambda: rig.queue().failing and not rig.status()["problems"])
    text = rig.cli("status")
    assert all(part in text for part in ("leading", "OLDEST WAIT", "machine/worker-1", "does not exist"))
    [job] = rig.json("jobs", "--state", "failed")
    assert job["key"] == "machine/worker-1"
    assert job["job"] in rig.cli("jobs")

    worker.terminate()
    worker.wait()
    assert rig.json("requeue", "--failed") == {"requeued": ["machine/worker-1"]}
    assert not rig.redis.hexists("qw:sync:attempts", "machine/worker-1")
    assert "machine/worker-1" in rig.json("requeue", "--node", "worker-1")["requeued"]
    everything = rig.json("requeue", "--all")["requeued"]
    assert rig.json("status")["queues"]["sync"]["waiting"] == len(everything)
    assert 'did you mean "machine/worker-1"' in rig.cli("requeue", "machines/worker-1", code=2)
    assert 'did you mean "worker-1"' in rig.cli("requeue", "--node", "worker1", code=2)
    assert 'did you mean "worker-1"' in rig.cli("node", "working", "worker1", code=1)


@pytest.mark.parametrize(
    ("arguments", "env", "code", "message"),
    [
        (["work"], {"REDIS_URL": "redis://:hunter2@127.0.0.1:{port}"}, 1, "cannot reach Redis"),
        (["status"], {"REDIS_URL": "redis://:hunter2@127.0.0.1:{redis}"}, 1, "Redis refused the login"),
        (["status"], {"REDIS_URL": "hunter2@localhost"}, 2, "the Redis URL is not valid"),
        (["jobs"], {"REDIS_URL": ""}, 2, "set REDIS_URL"),
        (["watch"], {"KUBECONFIG": "/nonexistent"}, 2, "no kubeconfig at /nonexistent"),
        (["write"], {"KUBECONFIG": "{away}"}, 1, "cannot reach the cluster at"),
        (["install"], {"KUBECONFIG": "{stranger}"}, 1, "401"),
        (["install", "--context", "nope"], {}, 2, "nope"),
        (["status", "--settings", "/nonexistent"], {}, 2, "cannot read /nonexistent"),
        (["stauts"], {}, 2, "Did you mean 'status'"),
        (["requeue"], {}, 2, "Name a KEY"),
        (["work", "--listen", "9090"], {}, 2, "not HOST:PORT"),
        (["work", "--listen", "127.0.0.1:{redis}"], {}, 2, "Address already in use"),
        (["node", "working", "a", "--timeout", "nan"], {}, 2, "the timeout must be"),
    ],
)
def test_a_mistake_gets_one_line(rig, redis_server, arguments, env, code, message):
    port = free_port()
    values = {
        "port": port,
        "redis": redis_server.port,
        "away": rig.cluster.write_kubeconfig("away", "hunter2", f"https://127.0.0.1:{port}"),
        "stranger": rig.cluster.write_kubeconfig("stranger", "hunter2"),
    }
    env = {name: value.format(**values) for name, value in env.items()}
    [line] = rig.cli(*(a.format(**values) for a in arguments), env=env, code=code).splitlines()
    assert message in line
    assert "hunter2" not in line


def test_a_missing_permission_is_named(rig):
    accounts = Resource("v1", "serviceaccounts")
    rig.kube.create(accounts, {"metadata": {"namespace": "default", "name": "nobody"}})
    token = rig.kube.request("POST", accounts.path("default/nobody", "token"), {"spec": {}})["status"][
        "token"
    ]
    env = {"KUBECONFIG": str(rig.cluster.write_kubeconfig("nobody", token))}
    [line] = rig.cli("watch", env=env, code=1).splitlines()
    assert 'cannot get resource "namespaces"' in line
    assert "grant it in RBAC" in line


def test_a_database_refuses_another_cluster(rig):
    rig.cli("status")
    owner = json.loads(rig.redis.get("qw:owner"))
    rig.redis.set("qw:owner", json.dumps(owner | {"cluster": "another"}))
    for command in (
        ["watch"],
        ["work"],
        ["write"],
        ["dashboard"],
        ["requeue", "--all"],
        ["node", "working", "a"],
    ):
        assert "belongs to another cluster" in rig.cli(*command, code=2)
    assert not rig.context.snapshots.ids(NODES)


def test_up_brings_its_own_redis_and_takes_everything_down(rig):
    rig.fleet.add_node("a", MASTER)
    env = {"REDIS_URL": "", "QUEUEWORKER_LOG_FORMAT": "text"}
    up = rig.spawn("up", "--workers", "1", "--listen", f"127.0.0.1:{free_port()}", env=env)
    until(lambda: rig.events("MasterNodeObserved") and up.log.read_text().count(" started ") == 4)
    hinted = Path(re.search(r'first run: \. (.+)"', up.log.read_text())[1]).read_text()
    exported = dict(word.split("=", 1) for word in shlex.split(hinted) if word != "export")
    assert exported["QUEUEWORKER_SETTINGS"] == str(rig.settings)
    until(lambda: "Observed new master" in rig.cli("journal", env=exported))
    children = children_of(up)
    up.send_signal(signal.SIGINT)
    assert up.wait() == 0
    assert len(children) == 5
    assert not any(map(alive, children))
    assert " info patch key=masters " in up.log.read_text()


def test_honcho_runs_the_procfile(rig, tmp_path):
    bin = Path(sys.executable).parent
    procfile = (ROOT / "Procfile").read_text()
    assert [line.partition(":")[0] for line in procfile.splitlines()] == [
        "watcher",
        "worker",
        "writer",
        "dashboard",
    ]
    listen = f"queueworker dashboard --listen 127.0.0.1:{free_port()}"  # 9181 may be the user's own
    (tmp_path / "Procfile").write_text(procfile.replace("queueworker dashboard", listen))
    env = {"PATH": f"{bin}:{os.environ['PATH']}"}
    honcho = rig.spawn("start", "-d", tmp_path, program=[bin / "honcho"], env=env)
    try:
        until(lambda: len(rig.status()["roles"]) == 3 and not rig.status()["problems"])
    finally:
        honcho.terminate()
        honcho.wait()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_demo_leaves_no_process(rig, tmp_path, number):
    demo = rig.spawn("demo", "--once", env={"TMPDIR": str(tmp_path)})
    until(lambda: len(children_of(demo)) >= 8, timeout=120)
    children = children_of(demo)
    demo.send_signal(number)
    assert demo.wait() != 0
    until(lambda: not any(map(alive, children)))
    assert "Traceback" not in demo.log.read_text()


def test_a_child_does_not_start_if_its_parent_dies_right_after_the_fork():
    program = """
import os
from queueworker.sandbox.processes import running, wait_until
parent = os.getpid()
def orphaned():
    wait_until(lambda: os.getppid() != parent, "the parent to die")
    print("orphaned", flush=True)
os.register_at_fork(after_in_parent=lambda: os._exit(0), after_in_child=orphaned)
running(["echo", "started"]).__enter__()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.stdout, done.stderr) == (b"orphaned\n", b"")


def test_an_interrupt_that_lands_in_a_finalizer_is_not_lost():
    program = """
import signal
from queueworker.cli.setup import _unwind_on_signals
_unwind_on_signals(7)
type("Gone", (), {"__del__": lambda _: signal.raise_signal(signal.SIGINT)})()
signal.pause()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (7, b"")
