"""Nothing is owned or postponed for ever, and what does not advance is named."""

import json
import signal

import pytest

from queueworker.sandbox.fleet import MASTER
from tests.support.maintenance import config_text, state_of, use
from tests.support.names import OPERATIONAL
from tests.support.probes import Listener
from tests.support.rig import until


@pytest.mark.parametrize(
    "damage",
    [
        lambda write: [json.dumps(write | {"unknown": 1})],
        lambda write: [json.dumps({name: value for name, value in write.items() if name != "read"})],
        lambda write: ["not JSON"],
        lambda write: [],
    ],
    ids=["unknown field", "missing field", "garbled", "lost"],
)
def test_a_key_whose_proposal_is_damaged_runs_again(rig, damage):
    use(rig, config_text({}))
    rig.fleet.add_node("n")
    rig.start("watch", "work")
    until(lambda: rig.queue().writing)
    writes = damage(json.loads(rig.redis.lindex("qw:mailbox:n", 0)))
    with rig.redis.pipeline() as pipeline:
        pipeline.delete("qw:mailbox:n")
        for write in writes:
            pipeline.rpush("qw:mailbox:n", write)
        pipeline.execute()
    rig.start("write")
    until(lambda: state_of(rig.fleet.node("n")) == OPERATIONAL)


def no_writer_gets_to_it(rig):
    return rig.start("work"), "node/n has not advanced for more than 1s: nothing has run it"


def the_worker_has_other_settings(rig):
    (rig.directory / "other.yaml").write_text("masters: {enabled: false}")
    return [rig.spawn("work", "--settings", rig.directory / "other.yaml")], "the watcher has other settings"


def a_run_hangs(rig):
    rig.proxy.on("PATCH .*controlplanes", hold=True)
    return rig.start("work"), "masters"


def the_worker_is_frozen(rig):
    [worker] = rig.start("work")
    # Only the first stalled key is named, so the node's own must be with the writer by now.
    until(lambda: rig.degraded() and "maintenance/n" in rig.queue().writing)
    worker.send_signal(signal.SIGSTOP)
    rig.fleet.report("n", "False")
    return [worker], "masters"


@pytest.mark.parametrize(
    "cause", [no_writer_gets_to_it, the_worker_has_other_settings, a_run_hangs, the_worker_is_frozen]
)
def test_the_watchdog_names_work_that_does_not_advance(rig, cause):
    use(rig, config_text({}), stalledAfter="1s")
    rig.fleet.add_node("n", MASTER)
    watcher = Listener()
    rig.spawn("watch", "--listen", watcher.address)
    until(lambda: watcher.status("/readyz") == 200)
    processes, text = cause(rig)
    until(lambda: any(text in problem and "not advanced" in problem for problem in rig.status()["problems"]))
    assert watcher.value("queueworker_stalled", cause="keys") > 0
    rig.proxy.heal()
    for process in processes:
        process.send_signal(signal.SIGCONT)
        process.terminate()
    rig.start("work", "write")
    until(lambda: not rig.status()["problems"] and watcher.value("queueworker_stalled") == 0)
