import gc
import os
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, settings

from queueworker.engine.store.connection import connect
from queueworker.sandbox.servers import RedisServer
from tests.support.cluster import Cluster
from tests.support.quick import no_servers
from tests.support.rig import AUDIT_POLICY, Rig

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

# Whatever a test forgets to set, it cannot reach the user's own cluster or Redis.
os.environ["KUBECONFIG"] = "/nonexistent/kubeconfig"
for variable in ("REDIS_URL", "QUEUEWORKER_SETTINGS", "QUEUEWORKER_INSTALL", "KUBERNETES_SERVICE_HOST"):
    os.environ.pop(variable, None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start hundreds of processes
# The servers then spend less of the run collecting garbage, and waking threads that find nothing to do.
os.environ |= {"GOGC": "400", "GOMAXPROCS": "1"}
gc.set_threshold(20_000)  # The command line does the same.

SERVER_FIXTURES = {"cluster", "redis_server", "browser", "helm"}


def pytest_configure(config):
    # Linux shares the CPU out by session, and each server and role has one. All the workers would share one.
    if hasattr(config, "workerinput"):
        os.setsid()


@pytest.hookimpl(tryfirst=True)  # `-m` and xdist read the marks in hooks of their own.
def pytest_collection_modifyitems(items):
    for item in items:
        if SERVER_FIXTURES.intersection(item.fixturenames):
            item.add_marker("server")
        if any(each[-1].scope == "module" for each in item._fixtureinfo.name2fixturedefs.values()):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))  # Only one worker then sets it up.
            item.add_marker("long")
    # The long tests start first, so that no worker is left alone with one at the end.
    items.sort(key=lambda item: not item.get_closest_marker("long"))


def pytest_collection_finish():
    gc.freeze()  # The collector then leaves out all that was imported.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with nullcontext() if item.get_closest_marker("server") else no_servers():
        return (yield)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), AUDIT_POLICY) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    with server.running():
        yield server


@pytest.fixture
def redis(redis_server):
    with connect(redis_server.url) as client:
        client.flushall()
        yield client


@pytest.fixture
def rig(cluster, redis_server, redis, tmp_path):
    with Rig(cluster, redis_server.url, tmp_path) as rig:
        yield rig
        rig.clean_cluster()
