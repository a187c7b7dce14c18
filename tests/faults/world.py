"""Two of every role, each under its own identity and with its own wrong clock, behind the proxies."""

import sys
from contextlib import closing, suppress
from copy import deepcopy
from pathlib import Path
from secrets import token_hex

from redis import RedisError

from queueworker.kube.client import Kube
from queueworker.kube.objects import Resource, pick
from queueworker.sandbox.fleet import Fleet
from tests.faults.metal import VERIFY_WITHIN
from tests.faults.sentinel import Replicated
from tests.support.maintenance import config_text, cycle, go, use
from tests.support.pods import ACCOUNTS, SECRETS
from tests.support.receiver import Receiver
from tests.support.rig import ROLES, until

BUDGET = 3
BINDINGS = Resource("rbac.authorization.k8s.io/v1", "clusterrolebindings")
ROLE = (sys.executable, Path(__file__).with_name("role.py"))


class World:
    def __init__(self, rig, env=None, sentinel=False):
        self.rig = rig
        self.replicated = Replicated(rig) if sentinel else None
        # The fleet and the checker use an API server of their own, which no fault touches.
        self.kube = rig.enter_context(closing(Kube(str(rig.enter_context(rig.cluster.second_apiserver())))))
        self.fleet = Fleet(self.kube)
        self.proxy = rig.proxy
        self.relay = None if sentinel else rig.relay
        self.endpoint = rig.enter_context(closing(Receiver()))
        self.edited = []  # These are the names of the nodes that were edited by hand, the latest last.
        self._env = env or {}
        self._token_holders = {}
        self._configure()
        for role in ROLES:
            self.kube.create(ACCOUNTS, {"metadata": {"namespace": "queueworker", "name": role}})
            self.grant(role)
            self.rotate_token(role)

    def _configure(self):
        checks = {
            "room": ("maxMaintenance", {"max": BUDGET}),
            "zone": ("maxMaintenance", {"max": 1, "groupBy": "zone"}),
            "rebooted": ("hasLabel", {"key": "rebooted"}),
            "stop": ("hasLabel", {"key": "stop"}),
        }
        clear = {name: ("alterLabel", {"key": name, "remove": True}) for name in ("due", "rebooted", "stop")}
        triggers = {f"clear_{name}": trigger for name, trigger in clear.items()}
        triggers["reboot"] = ("alterLabel", {"key": "rebooted"})
        hook = ("webhook", {"url": self.endpoint.url, "message": "started"}, {"type": "periodic"})
        leave = "clear_due && clear_rebooted && uncordon"
        profile = cycle("room && zone", "cordon", "drain && reboot", "rebooted", leave, "started")
        stop = go("stop", "operational", f"clear_stop && {leave}", interrupts=True)
        profile["in-maintenance"]["transitions"].insert(0, stop)
        profiles = {"default": profile, "other": deepcopy(profile)}  # YAML would alias the same object.
        checks |= {"needed": ("rebootRequired", None)}
        triggers["run"] = ("runOnNode", {"action": "reboot", "timeout": "90s"})
        profiles["metal"] = cycle("room && zone", "cordon", "drain && run", "ready", "uncordon")
        profiles["metal"]["operational"]["transitions"] = [go("needed", "maintenance-required")]
        # An order can time out among the faults, and its node would keep its place until a person came.
        profiles["metal"]["in-maintenance"]["transitions"].insert(0, go("failed", "operational", "uncordon"))
        checks["failed"] = ("actionFailed", None)
        checks["ready"] = ("condition", {"type": "Ready", "status": "True"})
        text = config_text(profiles, checks, triggers, {"started": hook}, requeue="2m")
        watcher = {"timeout": 10, "pageSize": 25}
        use(
            self.rig,
            text,
            {"verifyWithin": f"{VERIFY_WITHIN}s"},
            requestTimeout=5,
            watcher=watcher,
            journal={"entries": 2000},
        )

    def start(self):
        """Survivors are frozen but never killed, so that their memory can be followed."""
        self.mortals = {role: self.spawn(role, skew=30) for role in ROLES}
        self.survivors = {role: self.spawn(role, skew=-30) for role in ROLES}
        until(lambda: len(self.rig.status()["roles"]) == 6)

    def spawn(self, role, skew=30):
        env = self._env | {"SKEW": str(skew), "KUBECONFIG": str(self.rig.directory / role)}
        return self.rig.spawn(role, "--wait", env=env, program=ROLE)

    def leader(self, role):
        def find():
            with suppress(RedisError):
                pair = (self.mortals[role], self.survivors[role])
                return next((p for p in pair if (self.rig.member(p) or {}).get("leading")), None)

        return until(find)

    def grant(self, role):
        subject = {"kind": "ServiceAccount", "namespace": "queueworker", "name": role}
        binding = {"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [subject]}
        self.kube.create(BINDINGS, {"metadata": {"name": role}} | binding)

    def rotate_token(self, role):
        """A token dies with the Secret that it is bound to."""
        holder = self.kube.create(SECRETS, {"metadata": {"namespace": "queueworker", "name": token_hex(8)}})
        bound = {
            "boundObjectRef": pick(holder, "apiVersion", "kind") | pick(holder["metadata"], "name", "uid")
        }
        spec = {"spec": bound | {"expirationSeconds": 86400}}
        token = self.kube.request("POST", ACCOUNTS.path(f"queueworker/{role}", "token"), spec)["status"][
            "token"
        ]
        self.rig.cluster.write_kubeconfig("next", token, self.proxy.url).replace(self.rig.directory / role)
        if old := self._token_holders.get(role):
            self.fleet.delete(old, SECRETS)
        self._token_holders[role] = f"queueworker/{holder['metadata']['name']}"
