from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from queueworker import WriteWithdrawn
from queueworker.controls.pausing import pause
from queueworker.engine.process import pause_switch
from queueworker.kube.client import Kube
from queueworker.kube.objects import CONFIG_MAPS, NODES, PODS, name_of
from queueworker.sandbox.programs import program
from tests.support.maintenance import config_text, cycle, state_of, use
from tests.support.names import IN_MAINTENANCE, OPERATIONAL, PROFILE_LABEL
from tests.support.rig import until


def test_a_pause_stops_writes_that_were_already_queued_and_survives_redis(rig):
    use(rig, config_text({}))
    rig.fleet.add_node("a")
    rig.start("watch", "work")
    until(lambda: rig.queue().writing)
    assert "Everything is paused by admin since 20" in rig.cli(
        "pause", "--reason", "why", env={"REDIS_URL": ""}
    )
    rig.start("write")
    with pytest.raises(WriteWithdrawn, match="everything is paused by admin"):
        rig.api(timeout=2).set_working("a")
    rig.redis.flushall()
    rig.fleet.add_node("b")
    assert rig.resync() == []
    assert sorted(rig.context.snapshots.ids(NODES)) == ["a", "b"]
    assert state_of(rig.fleet.node("a")) is None
    assert rig.cli("status").startswith("PAUSED: everything is paused by admin")
    assert rig.cli("resume") == "Nothing is paused\n"
    until(lambda: [state_of(rig.fleet.node(name)) for name in "ab"] == [OPERATIONAL] * 2)


def test_a_pause_holds_as_soon_as_the_command_returns(rig):
    rig.fleet.add_node("a")
    rig.start()
    caller = rig.api(timeout=2)
    caller.set_done("a", "1")  # The writer has just seen that nothing is paused.
    pause(rig.context, ("node", "a"), "")
    with pytest.raises(WriteWithdrawn, match="node a is paused"):
        caller.set_working("a")


def test_kubectl_alone_stops_a_drain_in_its_stride_without_a_watcher(rig):
    use(rig, config_text({"default": cycle(enter="drain")}))
    rig.fleet.add_node("n", {"due": ""})
    for number in range(100):
        rig.fleet.add_pod(f"p{number}", "n")
    slow = rig.proxy.on("POST .*/eviction", delay=0.4)
    watcher, _, _ = rig.start()
    until(lambda: slow.hits)
    watcher.kill()
    command = [
        "create",
        "configmap",
        "queueworker-pause",
        "-n",
        "queueworker",
        "--from-literal=profile.default=x",
    ]
    env = {"KUBECONFIG": str(rig.cluster.kubeconfig), "HOME": str(rig.directory)}
    assert rig.spawn(*command, program=[program("kubectl")], env=env).wait() == 0
    evicted, runs = slow.hits, rig.queue().counts["runs"]
    until(lambda: rig.queue().counts["runs"] > runs + 2)
    # Four bursts of ten can start within the second that an answer is kept.
    assert slow.hits <= evicted + 40
    rig.proxy.heal()
    rig.fleet.delete("queueworker/queueworker-pause", CONFIG_MAPS)
    until(lambda: not list(rig.kube.items(PODS)))


def test_narrow_pauses_hold_only_their_own(rig):
    use(rig, config_text({"p": cycle(), "q": cycle()}))
    long_name = ".".join(["n" * 50] * 5)[:253]
    for name, profile in (("a", "p"), ("b", "q"), (long_name, "q")):
        rig.fleet.add_node(name, {"due": "", PROFILE_LABEL: profile})
    for choice in (["--profile", "p"], ["--node", long_name], ["--sync", "masters"]):
        rig.cli("pause", *choice)
    rig.start()
    rig.settle()
    states = {name_of(node): state_of(node, "p") or state_of(node, "q") for node in rig.kube.items(NODES)}
    assert states == {"a": OPERATIONAL, "b": IN_MAINTENANCE, long_name: None}
    assert not rig.events("MasterNodesReadyChanged")
    assert len(rig.json("resume")["pauses"]) == 3
    rig.cli("resume", "--profile", "p")
    until(lambda: state_of(rig.fleet.node("a"), "p") == IN_MAINTENANCE)

    assert 'did you mean "machine"' in rig.cli("pause", "--sync", "machines", code=2)
    assert "there is no profile" in rig.cli("pause", "--profile", "r", code=2)
    assert "there is no node" in rig.cli("pause", "--node", "c", code=2)
    rig.fleet.edit("queueworker/queueworker-pause", {"data": {"everything": ""}}, CONFIG_MAPS)
    assert 'the pause "everything" stops nothing' in rig.cli("status")


def test_one_thread_renews_the_pauses_and_no_answer_is_older_than_a_second(rig, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(pause_switch, "time", clock)
    proxy = rig.proxy
    with closing(Kube(rig.env["KUBECONFIG"])) as kube, ThreadPoolExecutor(1) as pool:
        switch = pause_switch.PauseSwitch(kube, rig.context.settings.namespace)
        assert not switch.current().all
        rig.cli("pause")
        held = proxy.on("GET .*/queueworker-pause", hold=True, times=1)
        clock.monotonic = lambda: 0.9
        renewed = pool.submit(switch.current)
        until(lambda: held.hits)
        assert not switch.current().all
        clock.monotonic = lambda: 1.1
        assert switch.current().all
        held.release.set()
        assert renewed.result().all
