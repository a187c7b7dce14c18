import json

import yaml

from queueworker.kube.objects import CONFIG_MAPS, condition_of, dig, is_ready
from queueworker.kube.scheduling import is_cordoned
from queueworker.kubelet_config.kubelet import DEFAULT
from queueworker.syncs.maintenance.policy.spec import KIND, POLICIES
from queueworker.syncs.maintenance.record import NodeRecord
from tests.nodes.agents import FOR_UPGRADES
from tests.nodes.disk import KUBELETS


def roll_out(stage, **spec):
    """Wait until it is through or has halted, and give the policy's status."""
    head = {"apiVersion": POLICIES.api_version, "kind": KIND, "metadata": {"name": "all"}}
    stage.apply(yaml.safe_dump(head | {"spec": {"settle": "15s"} | spec}))

    def has_ended():
        status = stage.kube.get(POLICIES, "all").get("status", {})
        is_over = status.get("done") == 2 or (status.get("failed") and not status["inMaintenance"])
        return is_over and "observedGeneration" in status and status

    status = stage.wait(has_ended)
    return status | {"halt": condition_of({"status": status}, "Halted").get("message")}


def with_a_config(stage, name, text):
    stage.install_only_the_agents(agent=FOR_UPGRADES)
    config = {"metadata": {"namespace": "queueworker", "name": name}, "data": {"kubelet": DEFAULT + text}}
    stage.kube.create(CONFIG_MAPS, config)
    return roll_out(stage, kubeletConfig=f"queueworker/{name}")


def configz(stage, guest):
    return json.loads(stage.kubectl("get", "--raw", f"/api/v1/nodes/{guest.name}/proxy/configz"))[
        "kubeletconfig"
    ]


def last_visits(stage):
    return [NodeRecord.read(stage.node(guest)).visits[-1:] for guest in stage.guests]


def only_one_was_visited(stage, before):
    [(guest, [visit])] = [
        (guest, now)
        for guest, now, earlier in zip(stage.guests, last_visits(stage), before, strict=True)
        if now != earlier
    ]
    assert (visit.ended, is_ready(stage.node(guest)), is_cordoned(stage.node(guest))) == (
        "rolled back",
        True,
        False,
    )
    return guest, next(other for other in stage.guests if other is not guest)


def good_config(stage):
    """A kubelet config reaches both nodes, and their kubelets' own configz shows it"""
    assert with_a_config(stage, "good", "maxPods: 77\n")["done"] == 2
    for guest in stage.guests:
        assert configz(stage, guest)["maxPods"] == 77
        assert condition_of(stage.node(guest), "ConfigOK")["status"] == "True"


def bad_config(stage):
    """A config that stops the kubelet is undone on the first node, and the second is never touched"""
    ask = "systemctl show --property=MainPID kubelet"
    before, kubelets = last_visits(stage), {guest: guest.sh(ask) for guest in stage.guests}
    most_pods = configz(stage, stage.guests[0])["maxPods"]
    status = with_a_config(stage, "bad", "maxPods: 66\nsystemReserved: {memory: 900Gi}\n")
    assert "the kubelet does not stay up with this config" in status["halt"], status
    first, second = only_one_was_visited(stage, before)
    assert (configz(stage, first)["maxPods"], second.sh(ask)) == (most_pods, kubelets[second])
    assert condition_of(stage.node(first), "ConfigOK")["status"] == "False"


def new_kubelet(stage):
    """Both kubelets go from one version to another"""
    stage.install_only_the_agents(agent=FOR_UPGRADES)
    wanted = f"v{KUBELETS[1]}"
    assert roll_out(stage, versions={"kubelet": wanted})["done"] == 2
    assert [dig(stage.node(g), "status", "nodeInfo", "kubeletVersion") for g in stage.guests] == [wanted] * 2
    assert stage.kubectl("get", "nodeagents").count(f"kubelet={wanted}") == 2


def cut_off(stage):
    """An upgrade that cuts its node off the network undoes itself"""
    stage.install_only_the_agents(agent=FOR_UPGRADES)
    before = last_visits(stage)
    status = roll_out(stage, versions={"firewall": "shut"}, verifyWithin="75s")
    assert "to firewall shut has failed" in status["halt"], status
    first, second = only_one_was_visited(stage, before)
    assert [guest.sh("cat /var/tmp/firewall || true").split() for guest in (first, second)] == [
        ["shut", "open"],
        [],
    ]
