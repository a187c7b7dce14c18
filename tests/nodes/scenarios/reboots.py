import re

from queueworker.kube.objects import EVENTS, dig, is_ready, uid_of
from queueworker.kube.scheduling import is_cordoned
from tests.nodes import workloads
from tests.nodes.tools import CHECKOUT

POLICY = CHECKOUT / "docs/examples/policies/nightly.yaml"
NIGHTLY = (CHECKOUT / "docs/examples/nightly-reboots.yaml").read_text()
ANY_TIME = NIGHTLY.replace(
    'start: "22:00", end: "5:00", weekdays: "mon,tue,wed,thu"',
    'start: "0:00", end: "23:59", weekdays: "mon,tue,wed,thu,fri,sat,sun"',
)
BY_LABEL = (
    ANY_TIME.replace("type: rebootRequired, name: due", "type: hasLabel, name: due, config: {key: due}")
    .replace(
        "{action: reboot}}",
        "{action: patch, settle: 5s}}\n"
        "    - {type: alterLabel, name: done, config: {key: due, remove: true}}",
    )
    .replace("drain && reboot", "drain && reboot && done")
)


def install_a_kernel(guest):
    """This Debian has nothing that writes a sentinel, so the agent must compare the kernels."""
    guest.sh("touch /run/new-kernel; ln -sf /run/new-kernel /boot/vmlinuz-99.0.0-1-cloud-amd64")
    guest.write("/etc/tmpfiles.d/kernel.conf", "r /boot/vmlinuz-99.*")  # So a reboot ends the need.


def first_rollout(stage):
    """The README's forecast, dry run and policy: two nodes reboot while a service answers"""
    boots = [guest.boot_id() for guest in stage.guests]
    workloads.start(stage, workloads.WEB, "web")
    assert "2 of 2 nodes" in stage.kubectl("queueworker", "forecast", "-f", POLICY, "--all-due")
    stage.install(settings={"dryRun": True})
    stage.apply(re.sub(r"windows: .*", "windows: [{days: Mon-Sun}]", POLICY.read_text()))
    assert [stage.agent(guest, "rebootRequired") for guest in stage.guests] == [False, False]
    install_a_kernel(stage.guests[0])
    stage.guests[1].sh("touch /var/run/reboot-required")
    stage.wait(lambda: stage.kubectl("get", "nodeagents").count(" true ") == 2)
    stage.wait(lambda: stage.kubectl("queueworker", "journal").count("-> maintenance-required") >= 2)
    assert "2 of 2 nodes" in stage.kubectl("queueworker", "rollout")
    assert not any(is_cordoned(stage.node(guest)) for guest in stage.guests)

    with workloads.asking_the_web(stage) as answers:
        stage.kubectl("queueworker", "pause", "--reason", "until every pod is replaced")
        stage.install()
        ours = {uid_of(pod) for pod in stage.pods("queueworker")}
        restarts = [each for each in stage.kube.items(EVENTS, "queueworker") if each["reason"] == "Started"]
        assert all(each.get("count", 1) == 1 for each in restarts)
        stage.kubectl("queueworker", "resume")
        for _ in stage.guests:
            left = _not_rebooted(stage, boots)
            stage.wait(lambda left=left: _not_rebooted(stage, boots) < left or not left)
        stage.kubectl(
            "wait", "maintenancepolicy/nightly", "--for=condition=Progressing=false", "--timeout=10m"
        )
    assert all(map(stage.is_at_work, stage.guests))
    assert answers
    assert [when for when, was_answered in answers if not was_answered] == []
    for guest in stage.guests:
        assert guest.journal().count("System is rebooting") == 1
    assert not ours & {uid_of(pod) for pod in stage.pods("queueworker")}
    visits = stage.ask("rollout", "--since", "1h")["visits"]
    assert sorted((each["node"], each["ended"]) for each in visits) == [
        ("node-1", "done"),
        ("node-2", "done"),
    ]
    for guest in stage.guests:
        journal = stage.kubectl("queueworker", "journal", guest.name, "--limit", "1000")
        assert all(
            step in journal for step in ("-> in-maintenance", "order the action reboot", "-> operational")
        ), journal
    assert "AgentMissing" not in [event["reason"] for event in stage.kube.items(EVENTS)]


def _not_rebooted(stage, boots):
    return sum(dig(stage.node(guest), "status", "nodeInfo", "bootID") in boots for guest in stage.guests)


def from_outside(stage):
    """kubectl queueworker reaches Redis through its own port forward"""
    stage.install()
    roles = {"watcher", "worker", "writer"}
    stage.wait(lambda: {each["role"] for each in stage.ask("status")["roles"]} == roles)
    stage.kubectl("queueworker", "node", "working", "node-1", "--timeout", "120")
    annotations = stage.node(stage.guests[0])["metadata"]["annotations"]
    assert annotations["machineconfiguration.openshift.io/state"] == "Working"
    assert "Working" in stage.kubectl("queueworker", "explain", "node-1")


def replaced_agent(stage):
    """An action finishes and is reported, though the agent's pod is replaced in the middle"""
    stage.install_only_the_agents(maintenance=BY_LABEL)
    guest = stage.guests[0]
    stage.kubectl("label", "node", guest.name, "due=")
    stage.wait(lambda: guest.sh("cat /var/tmp/action || true"))
    on_it = f"--field-selector=spec.nodeName={guest.name}"
    stage.kubectl("-n", "queueworker-agent", "delete", "pod", on_it)
    stage.wait(lambda: sum(map(is_ready, stage.pods("queueworker-agent"))) == 2)
    assert stage.agent(guest, "order", "state") == "Started"
    guest.sh("touch /var/tmp/finish")
    stage.wait(lambda: stage.agent(guest, "order", "state") != "Started")
    assert [stage.agent(guest, "order", part) for part in ("state", "output")] == ["Succeeded", "all done"]
    stage.wait(lambda: stage.is_at_work(guest))
    assert guest.sh("cat /var/tmp/action") == "started"


def broken_daemon(stage):
    """An inhibitor holds a reboot; a node with a broken DaemonSet halts the rollout until it is skipped"""
    first, second = stage.guests
    for guest in stage.guests:
        guest.write("/run/driver/loaded", "yes")
    second.write("/etc/tmpfiles.d/driver.conf", "f /run/driver/loaded")
    workloads.start(stage, workloads.DRIVER, "driver")
    settings = {"maintenance": {"verifyWithin": "45s"}}
    stage.install_only_the_agents(maintenance=ANY_TIME, settings=settings)
    boots = [guest.boot_id() for guest in stage.guests]
    first.sh("systemd-run --unit=backup systemd-inhibit --who=backup --why='half done' sleep infinity")
    first.sh("touch /var/run/reboot-required")
    stage.wait(
        lambda: "inhibits a shutdown: half done" in stage.kubectl("queueworker", "explain", first.name)
    )
    second.sh("touch /var/run/reboot-required")
    assert first.boot_id() == boots[0]
    first.sh("systemctl stop backup")

    stage.wait(
        lambda: "DaemonSet default/driver is not ready" in str(stage.ask("rollout")["profiles"][0]["holds"])
    )
    assert (is_cordoned(stage.node(first)), is_cordoned(stage.node(second))) == (True, False)
    assert first.boot_id() != boots[0]
    assert second.boot_id() == boots[1]
    stage.kubectl("queueworker", "skip", first.name, "--for=1h", "--reason", "its driver is broken")
    stage.kubectl("uncordon", first.name)  # With two nodes, the other's pods have nowhere else to go.
    stage.wait(lambda: not _not_rebooted(stage, boots) and stage.is_at_work(second))
    stage.kubectl("delete", "daemonset", "driver")
    stage.kubectl("queueworker", "skip", first.name, "--end")
