"""Settings may change between any two valid values, with Redis kept and old and new processes overlapping."""

from random import Random

import pytest

from queueworker import registry
from queueworker.engine.settings import block_of
from queueworker.kube.install import CONTROL_PLANES
from queueworker.kube.objects import condition_of, dig
from queueworker.kube.patches import merged
from queueworker.kubelet_config import kubelet, records
from queueworker.reports.journal import Query, recent
from queueworker.sandbox.fleet import MACHINES, MASTER, small_crd
from tests.support.maintenance import History, config_text, cycle, state_of
from tests.support.names import IN_MAINTENANCE, REQUIRED
from tests.support.rig import ROLES, until

# For each setting, a value other than the one that a run begins with.
OTHER_VALUES = {
    "namespace": "default",
    "dryRun": True,
    "rateLimit": 200,
    "requestTimeout": "20s",
    "stalledAfter": "2m",
    "masters.enabled": False,
    "masters.selectors": ["node-role.kubernetes.io/control-plane"],
    "masters.target": {"name": "second"},
    "machines.enabled": False,
    "machines.apis": ["machine.openshift.io/v1beta1", "cluster.k8s.io/v1alpha1"],
    "machines.matchProviderID": True,
    "machines.kubeconfig": "management.kubeconfig",
    "machines.context": "sandbox",
    "machines.namespace": "default",
    "machines.clusterName": "ours",
    "nodeConfig.enabled": False,
    "nodeConfig.init": "init.yaml",
    "nodeConfig.namespaces": ["default"],
    "nodeConfig.trial": 1,
    "nodeConfig.crashLoopThreshold": 1,
    "maintenance.file": None,
    "maintenance.agents": "default/agents",
    "maintenance.maxNotReady": "100%",
    "maintenance.overdueAfter": "2h",
    "maintenance.verifyWithin": "5m",
    "maintenance.guardsOff": ["repeats"],
    "maintenance.conditions": True,
    "maintenance.defaultProfiles": ["default", "default"],
    "watcher.resync": "1h",
    "watcher.timeout": 5,
    "watcher.pageSize": 2,
    "worker.timeout": 30,
    "worker.maxBackoff": 5,
    "writer.inFlight": 4,
    "writer.queueLimit": 5,
    "journal.entries": 500,
    "history.keep": "30d",
    "dashboard.actions": True,
}


def test_every_setting_has_another_value():
    defaults = registry.load(None)[0].model_dump(by_alias=True)
    paths = [
        f"{name}.{inner}".rstrip(".")
        for name, value in defaults.items()
        for inner in (value if isinstance(value, dict) else [""])
    ]
    assert sorted(paths) == sorted(OTHER_VALUES)


def walk(seed, steps=4):
    """Each setting changes and changes back, in a company of others that the seed chooses."""
    random, paths = Random(seed), sorted(OTHER_VALUES)
    random.shuffle(paths)
    changed = [[], *(paths[step::steps] for step in range(steps)), []]
    for chosen in changed:
        settings = {"maintenance": {"file": "maintenance.yaml"}}
        for path in chosen:
            section, _, key = path.partition(".")
            settings = merged(settings, {section: {key: OTHER_VALUES[path]} if key else OTHER_VALUES[path]})
        yield settings


@pytest.mark.parametrize("seed", [1, 2])
def test_every_change_of_settings_converges(rig, seed):
    random = Random(seed)
    text = config_text({"default": cycle("room")}, {"room": ("maxMaintenance", {"max": 1})})
    (rig.directory / "maintenance.yaml").write_text(text)
    (rig.directory / "init.yaml").write_text(kubelet.DEFAULT)
    (rig.directory / "management.kubeconfig").write_text(rig.cluster.kubeconfig.read_text())
    rig.fleet.add_crd(small_crd(MACHINES, "Machine", "Namespaced"))
    second = {
        "apiVersion": CONTROL_PLANES.api_version,
        "kind": "ControlPlane",
        "metadata": {"name": "second"},
    }
    rig.kube.create(CONTROL_PLANES, second)
    history, running = History(rig), {}
    for step, settings in enumerate(walk(seed)):
        rig.configure(**settings)
        name = f"n{step}"
        rig.fleet.add_machine(name, spec={"clusterName": "ours"})
        annotations = {"cluster.k8s.io/machine": name, records.FAILURE: "none"}
        rig.fleet.add_node(name, MASTER | {"due": ""}, annotations)
        started = {role: rig.spawn(role, "--wait") for role in ROLES}
        for role in random.sample(ROLES, len(ROLES)):
            until(lambda new=started[role]: new.log.read_text())  # It has started, or waits for its turn.
            if old := running.get(role):
                old.terminate()
                old.wait()
        running = started
        until(lambda name=name: is_synced(rig, name) and not rig.status()["problems"])
    until(lambda: not rig.queue().held)
    assert history.peak() == 1


def is_synced(rig, name):
    settings, node = rig.context.settings, rig.fleet.node(name)
    if settings.dry_run:
        return recent(rig.context, Query(node=name), 1).entries
    masters, machines, config, maintenance = (
        block_of(settings, name) for name in ("masters", "machines", "nodeConfig", "maintenance")
    )
    target = rig.kube.get(CONTROL_PLANES, masters.target.name)
    done = [
        (masters.enabled, f"'{name}'" in str(dig(target, "status", "nodeStatuses"))),
        (machines.enabled, dig(rig.kube.get(MACHINES, f"default/{name}"), "status", "nodeRef")),
        (config.enabled, condition_of(node, "ConfigOK")),
        (maintenance.file, state_of(node) in (REQUIRED, IN_MAINTENANCE)),
    ]
    return all(happened for is_on, happened in done if is_on)
