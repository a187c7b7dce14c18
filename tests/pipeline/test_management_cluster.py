import re
import signal
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import yaml

from queueworker.kube.client import Kube
from queueworker.kube.objects import CRDS, NAMESPACES, Resource, annotations_of, dig, version_of
from queueworker.sandbox.fleet import MACHINES as OLD_MACHINES
from queueworker.sandbox.fleet import MASTER, Fleet, small_crd
from queueworker.sandbox.processes import free_port
from queueworker.syncs.machines.links import MARK
from tests.support.cluster import Cluster
from tests.support.proxy import Proxy
from tests.support.rig import real_data, until

API = "cluster.x-k8s.io/v1beta2"
MACHINES = Resource(API, "machines")
RBAC = "rbac.authorization.k8s.io/v1"
SETTINGS = {"apis": [API], "kubeconfig": "management", "namespace": "fleet", "matchProviderID": True}


class Management(Fleet):
    """A second control plane, and a token that is bound to the Role in the docs."""

    def __init__(self, cluster, kube):
        super().__init__(kube)
        self.cluster = cluster
        docs = (Path(__file__).parents[2] / "docs/reference/syncs.md").read_text()
        role = yaml.safe_load(re.search(r"```yaml\n(apiVersion: rbac.*?)```", docs, re.S)[1])
        kube.create(NAMESPACES, {"metadata": {"name": "fleet"}})
        kube.create(Resource(RBAC, "roles"), role)
        accounts, metadata = Resource("v1", "serviceaccounts"), role["metadata"]
        kube.create(accounts, {"metadata": metadata})
        binding = {"roleRef": {"kind": "Role", "name": metadata["name"]}}
        binding["subjects"] = [{"kind": "ServiceAccount"} | metadata]
        kube.create(Resource(RBAC, "rolebindings"), {"metadata": metadata} | binding)
        request = accounts.path(f"fleet/{metadata['name']}", "token")
        self.token = kube.request("POST", request, {"spec": {}})["status"]["token"]
        self.add_crd(small_crd(MACHINES, "Machine", "Namespaced"))

    def give_access(self, rig, server=None):
        self.cluster.write_kubeconfig("bound", self.token, server).rename(rig.directory / "management")

    def add(self, name, cluster, provider=None):
        spec = {"clusterName": cluster, "providerID": provider, "bootstrap": {"dataSecretName": "s"}}
        spec["infrastructureRef"] = {"apiGroup": "example.com", "kind": "Box", "name": "b"}
        head = {"apiVersion": API, "kind": "Machine", "metadata": {"namespace": "fleet", "name": name}}
        return self.kube.create(MACHINES, head | {"spec": spec})

    def machine(self, name):
        return self.kube.get(MACHINES, f"fleet/{name}")

    def linked(self, name):
        return dig(self.machine(name), "status", "nodeRef", "name")

    @contextmanager
    def frozen(self):
        self.cluster.apiserver.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.cluster.apiserver.send_signal(signal.SIGCONT)


@pytest.fixture(scope="module")
def second_cluster(tmp_path_factory):
    with (
        Cluster(tmp_path_factory.mktemp("management")) as cluster,
        closing(Kube(str(cluster.kubeconfig))) as kube,
    ):
        yield Management(cluster, kube)


@pytest.fixture
def management(second_cluster):
    yield second_cluster
    second_cluster.kube.request("DELETE", MACHINES.collection("fleet"))


def says(rig, text, kind="problems"):
    until(lambda: text in " ".join(rig.status()[kind]))


def test_the_other_syncs_carry_on_while_it_is_away(rig, management):
    rig.configure(machines=SETTINGS, requestTimeout="5m", worker={"maxBackoff": 1})
    names = [f"n{number}" for number in range(40)]
    for name in names:
        management.add(name, "prod", name)
    rig.fleet.add_node("master", MASTER)
    for role in ("watch", "work"):
        rig.spawn(role)
    says(rig, "; check machines.kubeconfig")
    until(lambda: rig.degraded() == "False")

    with management.frozen():
        management.give_access(rig)
        rig.fleet.report("master", "False")
        says(rig, "the management cluster: no answer from the cluster at https://127.0.0.1")
        assert rig.degraded() == "True"
        assert rig.context.snapshots.age() is not None
    until(lambda: str(MACHINES) in rig.status()["resources"])

    with management.frozen():
        for name in names:
            rig.fleet.add_node(name, spec={"providerID": name})
        until(lambda: len(rig.queue().failing) == len(names))
        assert "the management cluster" in rig.queue().failing["machine/n0"]["error"]
        rig.fleet.report("master", "True")
        until(lambda: rig.degraded() == "False")
    until(lambda: all(management.linked(name) == name for name in names))
    until(lambda: "management" not in str(rig.status()["problems"]))

    management.give_access(rig, f"https://127.0.0.1:{free_port()}")
    [problem] = rig.json("plan")["problems"]
    assert problem["problem"].startswith("the management cluster: cannot reach")


def test_one_write_that_hangs_there_makes_the_others_wait(rig, management):
    proxy = rig.enter_context(closing(Proxy(management.cluster)))
    proxy.on("PATCH", hold=True, status=502)
    management.give_access(rig, proxy.url)
    rig.configure(machines=SETTINGS, requestTimeout="2s")
    for name in "ab":
        management.add(name, "prod", name)
        rig.fleet.add_node(name, spec={"providerID": name})
    rig.start("watch", "work")
    until(lambda: "left a write unanswered" in str(rig.queue().failing))


@pytest.mark.parametrize("real", [False, True])
def test_another_clusters_machine_is_never_linked_or_unlinked(rig, management, real):
    if real:  # A CRD that is changed in place answers 503 at the moment when its storage is swapped.
        crd = yaml.safe_load(real_data("crds/machines.cluster.x-k8s.io.yaml").read_text())  # It may skip.
        management.delete(str(MACHINES), CRDS)
        until(lambda: not management.kube.get(CRDS, str(MACHINES)))
        management.add_crd(crd)
    management.give_access(rig)
    for name, cluster, provider in (("ours", "prod", "p"), ("twin", "test", "p"), ("theirs", "test", "q")):
        management.add(name, cluster, provider)
    management.edit("fleet/theirs", {"metadata": {"annotations": {MARK: '{"node":"n"}'}}}, MACHINES)
    management.edit("fleet/theirs", {"status": {"nodeRef": {"name": "n"}}}, MACHINES, "status")
    before = [version_of(management.machine(name)) for name in ("twin", "theirs")]
    rig.fleet.add_node("n", spec={"providerID": "p"})
    rig.fleet.add_node("mistaken", annotations={"cluster.x-k8s.io/machine": "twin"})

    rig.configure(machines=SETTINGS)
    assert "fleet/prod and fleet/test; say which" in rig.cli("plan")
    rig.configure(machines=SETTINGS | {"clusterName": "prod"})
    rig.start("watch", "work")
    until(lambda: management.linked("ours") == "n")
    [warning] = until(lambda: rig.events("MachineOfAnotherCluster"))
    assert 'fleet/twin belongs to cluster "test"' in warning["message"]
    rig.fleet.delete("n")
    until(lambda: not management.linked("ours") and not annotations_of(management.machine("ours")))
    rig.settle()
    assert [version_of(management.machine(name)) for name in ("twin", "theirs")] == before
    assert not rig.queue().failing


def test_a_link_made_for_a_named_cluster_is_not_ours_without_that_name(rig):
    rig.fleet.add_crd(small_crd(OLD_MACHINES, "Machine", "Namespaced"))
    rig.fleet.add_machine("m")
    for mark, changes in (('{"node":"n"}', 1), ('{"node":"n","cluster":"prod"}', 0)):
        rig.fleet.edit("default/m", {"metadata": {"annotations": {MARK: mark}}}, OLD_MACHINES)
        assert sum("machines" in change["object"] for change in rig.json("plan")["changes"]) == changes


def test_status_hints_at_an_api_that_is_off_and_at_a_mistyped_cluster_name(rig, management):
    management.give_access(rig)
    management.add("m", "prod")
    for change, hint in (
        ({"apis": None}, f"Machines of {API} exist, but that API is off"),
        ({"clusterName": "prd"}, 'none of cluster "prd"'),
    ):
        rig.configure(machines=SETTINGS | change)
        watcher = rig.spawn("watch")
        says(rig, hint, "warnings")
        watcher.terminate()
        watcher.wait()
