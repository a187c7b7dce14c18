import subprocess

import pytest

from queueworker.sandbox.fleet import MASTER
from queueworker.sandbox.processes import free_port
from queueworker.sandbox.programs import program
from queueworker.sandbox.servers import RedisServer
from tests.faults.sentinel import server_in, valkey
from tests.support.probes import Listener
from tests.support.rig import until

ACL = "~qw:* ~rq:* +@all -@dangerous +info"  # as in docs/reference/redis.md


@pytest.mark.parametrize("through_sentinel", [False, True], ids=["redis", "valkey-through-sentinel"])
def test_tls_and_an_acl_user_work_in_every_command(rig, tmp_path, through_sentinel):
    key, certificate, port = tmp_path / "key", tmp_path / "crt", free_port()
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=r",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run(
        [program("openssl"), *request, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls = [
        "--tls-cert-file",
        certificate,
        "--tls-key-file",
        key,
        "--tls-auth-clients",
        "no",
    ]
    binary = valkey() if through_sentinel else None
    server = RedisServer(tmp_path, binary)
    rig.enter_context(server.running("--tls-port", port, *tls, "--user", "qw", "on", ">pw", *ACL.split()))
    url = f"rediss://qw:pw@127.0.0.1:{port}/3?"
    if through_sentinel:
        sentinel, sentinel_port = server_in(tmp_path / "sentinel", binary), free_port()
        sentinel.config = (
            f"sentinel monitor main 127.0.0.1 {port} 1\nsentinel auth-pass main {server.password}\n"
            f"tls-port {sentinel_port}\ntls-replication yes\ntls-ca-cert-file {certificate}\n"
            "user asker on >p@ss +sentinel|masters\n"
        )
        rig.enter_context(sentinel.running(*tls, "--sentinel"))
        login = "sentinel_username=asker&sentinel_password=p%40ss"
        url = f"rediss+sentinel://qw:pw@127.0.0.1:{sentinel_port}/main/3?{login}&"
    rig.env["REDIS_URL"] = f"{url}ssl_ca_certs={certificate}"
    rig.configure()
    rig.fleet.add_node("a", MASTER)
    roles, dashboard = rig.start(), Listener()
    rig.spawn("dashboard", "--listen", dashboard.address)
    for command in (
        "node working a",
        "config report a --status True",
        "requeue --all",
        "status",
        "jobs",
        "journal",
        "explain a",
    ):
        rig.cli(*command.split())
    for path in (
        "/nodes",
        "/nodes/a",
        "/0/data/queues.json",
        "/0/data/workers.json",
        "/0/data/jobs/sync/finished/8/asc/1.json",
    ):
        assert until(lambda path=path: dashboard.status(path)) == 200
    assert '"warning"' not in "".join(role.log.read_text() for role in roles)
    untrusted = rig.cli("status", env={"REDIS_URL": url}, code=1)
    assert "CERTIFICATE_VERIFY_FAILED" in untrusted


@pytest.mark.parametrize("database", ["0", "1"])
def test_redis_cluster_is_refused(rig, tmp_path, database):
    server = RedisServer(tmp_path)
    rig.enter_context(server.running("--cluster-enabled", "yes", "--cluster-port", free_port()))
    for command in ("work", "status"):
        process = rig.spawn(command, env={"REDIS_URL": server.url[:-1] + database})
        assert process.wait() != 0
        assert "Redis Cluster is not supported" in process.log.read_text()


def test_an_evicting_policy_gets_a_warning(rig, tmp_path):
    server = RedisServer(tmp_path)
    rig.enter_context(server.running("--maxmemory-policy", "allkeys-lru"))
    worker = rig.spawn("work", env={"REDIS_URL": server.url})
    assert "set it to noeviction" in until(lambda: rig.logged(worker, "redis-policy"))[0]["warning"]
