"""Claiming the cluster for our install, and taking it over from one that is gone."""

import time
from contextlib import suppress

from queueworker import logs
from queueworker.contract import CONFIG_MAP, Pauses
from queueworker.engine.process.pause_switch import PauseSwitch
from queueworker.engine.process.tenure import ABOUT_THE_INSTALL, CLAIM, Install, belongs_to, read_claim
from queueworker.engine.writer.admissions import PENDING
from queueworker.errors import QueueworkerError
from queueworker.kube import election
from queueworker.kube.client import Kube
from queueworker.kube.failures import Conflict
from queueworker.kube.objects import (
    CLUSTER_ROLES,
    CONFIG_MAPS,
    LEASES,
    NAMESPACES,
    Obj,
    annotations_of,
    dig,
    json_annotation,
)
from queueworker.kube.patches import annotating, merged


class Takeover:
    def __init__(self, kube: Kube, own: Install, pauses: PauseSwitch) -> None:
        self.rival: Install | None = None
        self.inherited: str | None = None  # The last admissions of the install before us, which may yet land.
        self._kube, self._own, self._pauses = kube, own, pauses
        self._silent: tuple[object, float] = (None, 0)  # The rival with its Lease, and since when that is so.

    def is_ours(self) -> bool:
        """The writer asks this before it takes or renews its Lease."""
        claim, holder = read_claim(self._kube)
        holder = holder or self.rival  # To delete the claim does not make the rival go away.
        self.rival = None if not holder or holder.is_same(self._own) else holder
        with suppress(Conflict):
            if self.rival:
                return self._take_over(claim, self.rival)
            self.inherited = annotations_of(claim).get(PENDING)
            if not holder or (self._own.name and not holder.name):
                self._claim(claim)
            return True
        return False

    def _take_over(self, claim: Obj | None, rival: Install) -> bool:
        lease = self._kube.get(LEASES, rival.writer_lease)
        if (rival, lease) != self._silent[0]:
            self._silent = ((rival, lease), time.monotonic())
        if time.monotonic() - self._silent[1] <= election.DURATION:
            return False
        if self._is_installed(rival):
            remedy = "`helm uninstall` it, or make it a dry run"
            raise QueueworkerError(
                f"{belongs_to(rival)}; no pod of it runs, but it is still installed: {remedy}"
            )
        if lease and rival.namespace != self._own.namespace:
            # A frozen writer of the rival then finds that it has lost its Lease, and can admit no node.
            self._kube.save(LEASES, merged(lease, {"spec": {"holderIdentity": f"the install {self._own}"}}))
            theirs, ours = (
                Pauses(self._kube.get(CONFIG_MAPS, f"{rival.namespace}/{CONFIG_MAP}")),
                self._pauses,
            )
            for pause in (each for scope, each in theirs.all.items() if scope not in ours.current().all):
                ours.pause(pause.scope, pause.reason, f"{pause.by or 'someone'} in the install {rival}")
        self.inherited = annotations_of(lease).get(PENDING) or annotations_of(claim).get(PENDING)
        self._claim(claim)
        logs.warning("took-over", install=str(rival))
        self.rival = None
        return True

    def _is_installed(self, rival: Install) -> bool:
        """An install by the chart is not gone just because its pods are down."""
        role = self._kube.get(CLUSTER_ROLES, rival.role("viewer")) if rival.name else None
        is_live = role and not dig(json_annotation(role, ABOUT_THE_INSTALL), "dryRun")
        return bool(is_live and self._kube.get(NAMESPACES, rival.namespace))

    def _claim(self, claim: Obj | None) -> None:
        change = annotating({PENDING: self.inherited}) | {"spec": {"holderIdentity": str(self._own)}}
        self._kube.save(LEASES, merged(claim or {"metadata": CLAIM}, change))
