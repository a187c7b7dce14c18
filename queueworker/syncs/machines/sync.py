"""Which changes concern a Node's link, and how Nodes and Machines find each other."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from queueworker.contract import Cache, Key, OtherCluster, Plan, Report, Source, Sync, View
from queueworker.formats.selectors import DNS_SUBDOMAIN
from queueworker.kube import objects
from queueworker.kube.objects import NODES, Obj, Resource, dig, id_of, name_of, pick
from queueworker.syncs.machines.apis import APIS, MachineApi, MalformedAnnotation
from queueworker.syncs.machines.links import FOREIGN, MARK, Links, linked_to, mark_of, provided_by, ref_of
from queueworker.syncs.machines.settings import Settings

_OWNER = "owner:"  # Machines that may be ours are indexed under this, then NAMESPACE/CLUSTER.
NOT_OURS = "not-ours"


class MachinesSync(Sync):
    name, section = "machine", "machines"
    Settings = Settings

    def __init__(self, settings: Any, namespace: str) -> None:
        super().__init__(settings, namespace)
        self.apis = [APIS[name] for name in settings.apis]
        self._by_provider = settings.match_provider_id
        self._management = None
        if settings.kubeconfig or settings.context:
            names = ("the management cluster", "machines.kubeconfig and machines.context")
            self._management = OtherCluster(*names, settings.kubeconfig, settings.context)
        self.sources = tuple(map(self.source_of, self.apis))

    def reads(self, node: Obj) -> object:
        claims = [api.annotations_on(node) for api in self.apis]
        provider_id = self._provider_id(node)
        if not any(claims) and not provider_id:
            return None
        return [objects.uid_of(node), objects.is_deleting(node), objects.is_ready(node), claims, provider_id]

    def tags(self, resource: Resource, obj: Obj) -> Iterator[str]:
        if provider_id := self._provider_id(obj):
            yield provided_by(provider_id)
        if resource != NODES:
            yield from map(linked_to, _nodes_named_by(obj))
            if FOREIGN in obj:
                yield NOT_OURS
            elif cluster := dig(obj, "spec", "clusterName"):
                yield f"{_OWNER}{dig(obj, 'metadata', 'namespace')}/{cluster}"
            return
        for api in self.apis:
            with suppress(MalformedAnnotation):
                if id := api.machine_named_by(obj, self.settings.namespace):
                    yield _claims(api.resource, id)

    def keys(self, resource: Resource, old: Obj | None, new: Obj | None, cache: Cache) -> Iterable[Key]:
        if resource != NODES:
            machines = [(resource, machine) for machine in (old, new) if machine]
        elif old and (not new or objects.is_deleting(new) or objects.uid_of(new) != objects.uid_of(old)):
            # Another Node may have been waiting for this one's Machine.
            machines = [
                (api.resource, machine)
                for api in self.apis
                for machine in cache.get(api.resource, cache.find(api.resource, linked_to(name_of(old))))
                if machine
            ]
        else:
            machines = []
        yield from super().keys(resource, old, new, cache)
        for kind, machine in machines:
            yield from map(self.key, self._interested_nodes(kind, machine, cache))

    def decide(self, key: Key, view: View) -> Plan:
        node = view.get(NODES, key.node)
        installed = [api for api in self.apis if view.installed(api.resource)]
        if doubt := next(filter(None, (self._doubt(view, api) for api in installed)), None):
            return Plan(error=doubt, report=Report("waiting to be told which Machines are ours"))
        all_links = [Links(api, self.settings, key.node, node, view) for api in installed]
        for links in all_links:
            links.decide()
        summary = "; ".join(links.summary for links in all_links if links.summary)
        absent = "no Machine API is installed" + (", or none has been listed" if self._management else "")
        return Plan(
            actions=tuple(patch for links in all_links for patch in links.patches),
            warnings=tuple(warning for links in all_links for warning in links.warnings),
            error="; ".join(links.error for links in all_links if links.error) or None,
            report=Report(summary or ("not linked" if all_links else absent)),
        )

    def source_of(self, api: MachineApi) -> Source:
        namespace = self.settings.namespace or ""
        return Source(api.resource, partial(self._keep, api), namespace, cluster=self._management)

    def _keep(self, api: MachineApi, machine: Obj) -> Obj:
        ours, cluster = self.settings.cluster_name, api.cluster_of(machine)
        if ours and cluster != ours:
            owner = f'cluster "{cluster}"' if cluster else f"no cluster (it has no label {api.cluster_label})"
            return {FOREIGN: f'belongs to {owner}, and machines.clusterName is "{ours}"'}
        # The management cluster may run queueworker too, and would find none of these Nodes.
        if not ours and (other := mark_of(machine).get("cluster")):
            problem = f'was linked for cluster "{other}"; if that is this one, set machines.clusterName'
            return {FOREIGN: problem}
        return objects.only_annotations(machine, MARK) | {
            "spec": pick(machine.get("spec"), "providerID") | {"clusterName": cluster},
            "status": pick(machine.get("status"), "nodeRef"),
        }

    def _doubt(self, view: View, api: MachineApi) -> str | None:
        """Node names and providerIDs repeat across clusters, and cluster names across namespaces."""
        if not (self._management or self.settings.cluster_name):
            return None
        owners = [tag.removeprefix(_OWNER) for tag in view.tags(api.resource, _OWNER)]
        if len(owners) < 2:
            return None
        remedy = "say which is this one with machines.namespace and machines.clusterName"
        return f"there are Machines of several clusters, such as {owners[0]} and {owners[1]}; {remedy}"

    def _interested_nodes(self, resource: Resource, machine: Obj, cache: Cache) -> Iterator[str]:
        yield from _nodes_named_by(machine)
        yield from cache.find(NODES, _claims(resource, id_of(machine)))
        if provider_id := self._provider_id(machine):
            yield from cache.find(NODES, provided_by(provider_id))

    def _provider_id(self, obj: Obj) -> str | None:
        return dig(obj, "spec", "providerID") if self._by_provider else None


def _claims(resource: Resource, machine_id: str) -> str:
    return f"claims:{resource}:{machine_id}"


def _nodes_named_by(machine: Obj) -> set[str]:
    names = (ref_of(machine).get("name"), mark_of(machine).get("node"))
    return {name for name in names if isinstance(name, str) and re.fullmatch(DNS_SUBDOMAIN, name)}
