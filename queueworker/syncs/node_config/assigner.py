"""Assigning a ConfigMap to nodes, and clearing that."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import orjson

from queueworker.client.caller import Caller
from queueworker.engine.settings import block_of
from queueworker.errors import QueueworkerError, UsageError, WriteFailed, did_you_mean
from queueworker.formats.selectors import DNS_LABEL, DNS_SUBDOMAIN, Selector
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import CONFIG_MAPS, NODES, dig, name_of, pick
from queueworker.kubelet_config import kubelet, records
from queueworker.syncs.node_config.settings import SECTION

_AT_ONCE = 8

_Edits = dict[str, dict[str, str | None]]  # The annotations for each node.


class Assigner(Caller):
    def choose(self, names: Sequence[str], selector: str | None) -> list[str]:
        """Nothing is written unless every name is a node."""
        if bool(names) == (selector is not None):
            raise UsageError("name the nodes, or select them with -l SELECTOR, but not both")
        self._context.verify()
        if selector is None:
            return [name_of(self._find(name)) for name in dict.fromkeys(names)]
        try:
            Selector(selector)
        except ValueError as error:
            raise UsageError(str(error)) from error
        if chosen := [name_of(node) for node in self._context.kube.items(NODES, labelSelector=selector)]:
            return chosen
        raise QueueworkerError(f'no node matches "{selector}"; see `kubectl get nodes --show-labels`')

    def reference(self, id: str, *, force: bool) -> tuple[str, list[str]]:
        """Give the annotation for a ConfigMap, and what is odd about its config."""
        if not re.fullmatch(f"{DNS_LABEL}/{DNS_SUBDOMAIN}", id):
            raise UsageError(f'"{id}" does not name a ConfigMap; write NAMESPACE/NAME')
        namespace, settings = id.partition("/")[0], self._context.settings
        allowed = block_of(settings, SECTION).allowed_namespaces(settings.namespace)
        if namespace not in allowed:
            remedy = f"add {namespace} to nodeConfig.namespaces"
            raise UsageError(f"configs may come only from {', '.join(allowed)}; {remedy}")
        if not (found := self._context.kube.get(CONFIG_MAPS, id)):
            suggestion = ""
            with suppress(KubeError):
                names = map(name_of, self._context.kube.items(CONFIG_MAPS, namespace))
                suggestion = did_you_mean(id.partition("/")[2], names)
            remedy = "create it with the key kubelet"
            raise QueueworkerError(f"ConfigMap {id} does not exist{suggestion}; {remedy}")
        inspection = kubelet.inspect(dig(found, "data", records.DATA_KEY) or "")
        if inspection.errors and not force:
            problems = "; ".join(inspection.errors)
            raise QueueworkerError(f"{id} is not valid: {problems}; fix it, or pass --force")
        reference = orjson.dumps(pick(found["metadata"], "namespace", "name", "uid")).decode()
        return reference, [*inspection.errors, *inspection.warnings]

    def write(self, nodes: Sequence[str], reference: str | None) -> dict[str, str | None]:
        annotations = {records.SOURCE: reference, records.ROLLBACK: None}
        return self._write(
            dict.fromkeys(nodes, annotations), "config assign" if reference else "config clear"
        )

    def roll_back(self, nodes: Sequence[str]) -> dict[str, str | None]:
        states = {name: records.State.on(self._find(name), records.STATE) for name in nodes}
        on_trial = {
            n: s.current for n, s in states.items() if s and s.current not in (None, s.last_known_good)
        }
        marks: _Edits = {
            n: {records.ROLLBACK: records.Rollback(uid=str(uid)).encode()} for n, uid in on_trial.items()
        }
        remedy = "to go further back, assign the earlier config, or use `queueworker config clear`"
        others = {
            name: f'Node "{name}" has only its last-known-good; {remedy}'
            for name in nodes
            if name not in marks
        }
        return (self._write(marks, "config rollback") if marks else {}) | others

    def _write(self, edits: _Edits, cause: str) -> dict[str, str | None]:
        """Give each node with its error, if any."""
        nodes = list(edits)

        def write_one(node: str) -> str | None:
            try:
                self._annotate(node, edits[node], cause)
            except WriteFailed as error:
                return str(error)
            return None

        if error := write_one(nodes[0]):  # If no writer runs, say so after one timeout, not after hundreds.
            return {node: error if node == nodes[0] else f'Node "{node}" was not tried' for node in nodes}
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            return dict(zip(nodes, [None, *pool.map(write_one, nodes[1:])], strict=True))
        finally:
            pool.shutdown(cancel_futures=True)
