"""One test's queueworker: real processes on the sandbox."""

import json
import os
import re
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml

from queueworker import NodeWriter, registry
from queueworker.engine.queue.state import read_queue
from queueworker.engine.store import streams
from queueworker.engine.store.processes import Processes
from queueworker.errors import QueueworkerError
from queueworker.kube import install
from queueworker.kube.client import Kube
from queueworker.kube.failures import NotFound
from queueworker.kube.objects import (
    CONFIG_MAPS,
    CRDS,
    EVENTS,
    LEASES,
    NODES,
    Resource,
    condition_of,
    dig,
    id_of,
    name_of,
)
from queueworker.reports.status import status
from queueworker.sandbox.fleet import Fleet
from queueworker.sandbox.processes import running
from queueworker.sandbox.processes import wait_until as _wait_until
from queueworker.sandbox.servers import RedisServer
from tests.support.forks import forked
from tests.support.last_seen import last_seen
from tests.support.proxy import Proxy
from tests.support.relay import Relay
from tests.support.restore import RestorableCluster

ROLES = ("watch", "work", "write")
AUDIT_POLICY = Path(__file__).with_name("audit-policy.yaml")
MANIFESTS = install.manifests("queueworker")
OUR_RECORDS = re.compile(r"queueworker-(writer|install|in-force|(journal|visits|deeds)-\d+)")
BUDGETS = Resource("policy/v1", "poddisruptionbudgets")


def until(condition, timeout=60):
    """If time runs out, the failure quotes the condition, and what each of its parts last gave."""
    try:
        return _wait_until(condition, "it", timeout)
    except QueueworkerError as error:
        if not str(error).startswith("gave up after"):
            raise
    raise QueueworkerError(f"waited {timeout}s for {last_seen(condition)}")


def real_data(name):
    """A file from other projects, where QUEUEWORKER_TEST_DATA says they are."""
    if not (folder := os.environ.get("QUEUEWORKER_TEST_DATA")):
        pytest.skip("QUEUEWORKER_TEST_DATA is not set")
    return Path(folder) / name


class Rig(ExitStack):
    def __init__(self, cluster, redis_url, directory):
        super().__init__()
        self.cluster = cluster
        self.directory = directory
        self.kube = self.enter_context(closing(Kube(str(cluster.kubeconfig))))
        self.fleet = Fleet(self.kube)
        self.settings = directory / "settings.yaml"
        self.env = {
            "KUBECONFIG": str(cluster.kubeconfig),
            "REDIS_URL": redis_url,
            "QUEUEWORKER_SETTINGS": str(self.settings),
            "QUEUEWORKER_LOG_FORMAT": "json",
        }
        self.processes = []
        self._audit_offset = cluster.audit_log.stat().st_size if cluster.audit_log.exists() else 0
        self.configure()
        installed = {name_of(crd): crd["metadata"]["generation"] for crd in self.kube.items(CRDS)}
        for resource, obj in MANIFESTS:
            if installed.get(name_of(obj)) != 1:  # To patch a CRD is slow, so one that nobody edited stays.
                install.ensure(self.kube, resource, obj)

    def configure(self, **settings):
        self.settings.write_text(yaml.safe_dump(settings))
        context = registry.connect(self.settings, self.cluster.kubeconfig, redis_url=self.env["REDIS_URL"])
        self.context = self.enter_context(closing(context))
        self.redis = self.context.redis

    @cached_property
    def proxy(self):
        """Processes that start after the first use go through it."""
        proxy = self.enter_context(closing(Proxy(self.cluster)))
        self.env["KUBECONFIG"] = str(self.cluster.write_kubeconfig("proxied", self.cluster.token, proxy.url))
        return proxy

    @cached_property
    def relay(self):
        """The same for Redis."""
        port = self.redis.connection_pool.connection_kwargs["port"]
        relay = self.enter_context(closing(Relay(port)))
        self.env["REDIS_URL"] = self.env["REDIS_URL"].replace(f":{port}/", f":{relay.port}/")
        return relay

    def spawn(self, *arguments, env=None, program=None):
        """A fork of queueworker, or a program started from cold."""
        log, env = self.directory / f"{len(self.processes)}-{arguments[0]}.log", self.env | (env or {})
        process = self.enter_context(
            running([*program, *arguments], log, env) if program else forked(arguments, env, log, log)
        )
        process.log = log
        self.processes.append(process)
        return process

    def start(self, *roles):
        """Start roles, and wait until each is up and every resource is listed."""
        processes = [self.spawn(role) for role in roles or ROLES]
        for process in processes:
            until(lambda process=process: self.member(process))
        if "watch" in (roles or ROLES):
            until(self.all_listed)
        return processes

    def all_listed(self):
        return len(self.context.snapshots.epochs()) >= len(self.context.catalog.sources)

    def member(self, process):
        assert process.poll() is None, process.log.read_text()
        alive = Processes(self.redis).alive()
        return next((vars(each) for each in alive if f"-{process.pid}-" in each.id), None)

    def cli(self, *arguments, code=0, env=None):
        with TemporaryDirectory() as directory:
            outputs = [Path(directory, name) for name in ("stdout", "stderr")]
            with forked(arguments, self.env | (env or {}), *outputs) as process:
                exited_with = process.wait()
            stdout, stderr = (output.read_text() for output in outputs)
        assert exited_with == code, stdout + stderr
        assert "Traceback" not in stderr
        return (stderr or stdout) if code else stdout

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "-o", "json"))

    def api(self, kind=NodeWriter, *arguments, **options):
        connections = {"kubeconfig": self.cluster.kubeconfig, "redis_url": self.env["REDIS_URL"]}
        return self.enter_context(kind(*arguments, settings=self.settings, **connections, **options))

    def status(self):
        return status(self.context)

    def queue(self):
        return read_queue(self.context.sync_queue)

    def degraded(self):
        control_plane = self.kube.get(install.CONTROL_PLANES, "cluster")
        return dig(condition_of(control_plane, "NodeControllerDegraded"), "status")

    def settle(self):
        """Wait until the watcher has seen every change so far, and the queues have dealt with them."""

        def caught_up():
            for resource, source in self.context.catalog.sources.items():
                live = []
                with suppress(NotFound):
                    live = [
                        self.context.catalog.snapshot(resource, o)
                        for o in self.context.kube_for(source).items(
                            resource, source.namespace, **source.query
                        )
                    ]
                if _contents(live) != _contents(self.context.snapshots.scan(resource)):
                    return False
            return True

        def quiet():
            before = self.queue()
            idle = not (before.waiting or before.running or before.writing)
            retrying = set(self.redis.hkeys("qw:sync:attempts")) & before.delayed.keys()
            retrying -= before.failing.keys()
            return idle and not retrying and caught_up() and self.queue().counts == before.counts

        until(quiet)

    def resync(self):
        """Run every key once more, and return the writes that this caused."""
        self.settle()
        before = len(self.writes())
        names = self.context.snapshots.ids(NODES)
        self.context.sync_queue.add(
            {str(s.key(name)) for s in self.context.catalog.syncs.values() for name in names}
        )
        self.settle()
        return self.writes()[before:]

    def has_saved_its_history(self):
        """Each call also spares the wait for the next turn at saving."""
        saved = streams.saved_up_to(self.redis)
        late = [name for name in self.context.books if any(streams.after(self.redis, name, saved.get(name)))]
        for name in late:
            self.redis.delete(f"qw:history:turn:{name}")
        return not late

    def files_in_force(self):
        """Wait for the copy that the writer publishes a moment after it has begun to lead."""
        return until(lambda: self.kube.get(CONFIG_MAPS, "queueworker/queueworker-in-force"))

    def audit(self):
        with self.cluster.audit_log.open() as log:
            log.seek(self._audit_offset)
            return [json.loads(line) for line in log if line.endswith("\n")]

    def writes(self):
        """Every request that could change something, by us or by the test, but for our own records.

        Those are written a few seconds late. tests/history shows that they too stop in an idle cluster.
        """
        return [
            f"{entry['verb']} {entry['requestURI']}"
            for entry in self.audit()
            if entry["verb"] not in ("get", "list", "watch")
            and not OUR_RECORDS.search(str(entry.get("objectRef")))
        ]

    def events(self, reason=None):
        found = sorted(self.kube.items(EVENTS), key=lambda event: int(event["metadata"]["resourceVersion"]))
        return [event for event in found if reason in (None, event["reason"])]

    def logged(self, process, action):
        lines = [
            json.loads(line) for line in process.log.read_text().splitlines(True) if line.endswith("}\n")
        ]
        return [line for line in lines if line["action"] == action]

    def clean_cluster(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for process in self.processes:  # pytest shows this if the test failed
            print(f"--- {process.log.name}", *process.log.read_text().splitlines()[-25:], sep="\n")
        kinds = ("pods", "poddisruptionbudgets", "events", "leases", "configmaps")
        kinds += ("deployments", "replicasets", "statefulsets", "daemonsets", "controllerrevisions")
        namespaced = map("/".join, product(kinds, ("default", "queueworker")))
        self.cluster.wipe("minions", "queueworker.dev", *namespaced)  # etcd has Nodes under their old name.
        with suppress(NotFound):
            self.fleet.delete("kube-system/queueworker-install", LEASES)
        for crd in self.kube.items(CRDS):
            if not name_of(crd).endswith(".queueworker.dev"):
                self.remove_crd(name_of(crd))

    def remove_crd(self, name):
        self.fleet.delete(name, CRDS)
        until(lambda: not self.kube.get(CRDS, name))


def _contents(objects):
    return {id_of(obj): obj | {"metadata": obj["metadata"] | {"resourceVersion": None}} for obj in objects}


@contextmanager
def own_rig(audit_policy=AUDIT_POLICY):
    """A rig on servers of its own, which it may therefore kill."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="queueworker-")))
        cluster = stack.enter_context(RestorableCluster(directory, audit_policy))
        server = RedisServer(directory)
        process = stack.enter_context(server.running())
        rig = stack.enter_context(Rig(cluster, server.url, directory))
        rig.redis_server, rig.redis_process = server, process
        yield rig
