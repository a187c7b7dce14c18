"""The same files go to kubectl and to us, and the real API server says who each of us is."""

import json
import os
import socket
import ssl
import subprocess
import threading
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from select import select

import pytest
import yaml
from kubernetes.config import incluster_config
from urllib3.util import parse_url

from queueworker.errors import QueueworkerError
from queueworker.kube import credential_plugin, transport
from queueworker.kube.client import Kube
from queueworker.kube.failures import ApiError, Unreachable
from queueworker.sandbox.processes import free_port
from queueworker.sandbox.programs import program
from tests.support.rig import until

V1 = "client.authentication.k8s.io/v1"
NODE = "system:node:n"
REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"

pytestmark = pytest.mark.server  # Even those without a cluster look for kubectl.


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(program("kubectl").parents[3]))  # It must not follow HOME.
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def write(cluster, tmp_path):
    def write(user=None, at=None, file="config", name="a", **top):
        place = {
            "server": f"https://127.0.0.1:{cluster.port}",
            "certificate-authority": str(cluster.certificate),
        }
        config = {
            "current-context": name,
            "clusters": [{"name": name, "cluster": place | (at or {})}],
            "users": [{"name": name, "user": user or {"token": cluster.token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
        path = tmp_path / file
        path.parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "Config"} | config | top))
        return str(path)

    return write


@pytest.fixture
def plugin(tmp_path):
    """A user whose plugin notes each run in `runs`, and prints the file `credential`."""

    def plugin(script='cat "$DIR/credential"', options=None, **status):
        credential = {"apiVersion": V1, "kind": "ExecCredential", "status": status}
        (tmp_path / "credential").write_text(json.dumps(credential))
        (tmp_path / "login").write_text(f'#!/bin/sh\necho $KUBERNETES_EXEC_INFO >> "$1"\n{script}\n')
        (tmp_path / "login").chmod(0o700)
        run = {"apiVersion": V1, "command": "./login", "interactiveMode": "Never"}
        run |= {"args": [str(tmp_path / "runs")], "env": [{"name": "DIR", "value": str(tmp_path)}]}
        return {"exec": run | (options or {})}

    plugin.runs = lambda: [json.loads(line) for line in (tmp_path / "runs").read_text().splitlines()]
    return plugin


def kubectl(files, *arguments):
    argv = [program("kubectl"), *(arguments or ("auth", "whoami", "-o", "json"))]
    env = os.environ | {"KUBECONFIG": files}
    return subprocess.run(argv, env=env, input="", capture_output=True, text=True, check=False)


def whoami(kube):
    return kube.request("POST", REVIEWS, {})["status"]["userInfo"]


def agreed(files):
    theirs = kubectl(files)
    assert theirs.returncode == 0, theirs.stderr
    with closing(Kube(files)) as kube:
        ours = whoami(kube)
    assert ours == json.loads(theirs.stdout)["status"]["userInfo"]
    return ours


def refusal(files, kind=QueueworkerError):
    with pytest.raises(kind) as caught, closing(Kube(files)) as kube:
        whoami(kube)
    assert "hunter2" not in str(caught.value)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def renewed(kube):
    with pytest.raises(ApiError, match="401"):
        whoami(kube)
    return whoami(kube)["username"]


def encoded(content):
    return b64encode(content).decode()


@contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def proxy(cluster):
    """It wants a password, and leads every tunnel to the sandbox, whatever host is named."""

    class Tunnel(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            allowed = self.headers["Proxy-Authorization"] == f"Basic {encoded(b'me:p@ss')}"
            self.send_response(200 if allowed else 407)
            self.end_headers()
            with suppress(OSError), socket.create_connection(("127.0.0.1", cluster.port)) as upstream:
                other = {upstream: self.connection, self.connection: upstream}
                while allowed and (data := (source := select(list(other), [], [])[0][0]).recv(1 << 16)):
                    other[source].sendall(data)

    with serving(Tunnel) as address:
        yield address


@pytest.fixture
def gateway(tmp_path):
    """It tells what it was sent, since the sandbox takes no path prefix, password or client certificate.

    Like those of older clusters, its authority lacks the extensions that strict checking wants.
    """

    def issue(name, *options):
        argv = ["req", "-x509", "-config", os.devnull, "-nodes", "-subj", f"/CN={name}", "-newkey", "ec"]
        argv += ["-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run([program("openssl"), *argv, *options], cwd=tmp_path, check=True, capture_output=True)

    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            subject = (self.connection.getpeercert() or {}).get("subject")
            seen = [self.path.partition("?")[0], self.headers["Authorization"], subject and subject[0][0][1]]
            self.send_response(200)
            self.send_header("Content-Length", len(body := json.dumps(seen).encode()))
            self.end_headers()
            self.wfile.write(body)

    issue("ca", "-addext", "basicConstraints=CA:TRUE")
    for name in ("server", "alice"):
        issue(name, "-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
    strict = [program("openssl"), "verify", "-x509_strict", "-CAfile", "ca.crt", "server.crt"]
    assert b"key usage" in subprocess.run(strict, cwd=tmp_path, capture_output=True, check=False).stderr
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    tls.load_verify_locations(tmp_path / "ca.crt")
    tls.verify_mode = ssl.CERT_OPTIONAL
    with serving(Echo, tls) as address:
        yield {"server": f"https://{address}/k8s/c-1/", "certificate-authority": "ca.crt"}


def test_the_first_file_wins_the_current_context_and_each_name(cluster, write, tmp_path):
    (tmp_path / "empty").touch()
    staging = write({"token": cluster.kubelet_token}, file="staging")
    prod = write(file="prod", name="b")
    rival = write({"token": cluster.token, "as": "rival"}, file="rival")
    assert agreed(f":{tmp_path}/missing:{tmp_path}/empty::{staging}:{rival}:{prod}:")["username"] == NODE
    assert agreed(f"{prod}:{staging}")["username"] == "admin"


def test_paths_are_relative_to_the_file_that_holds_them(cluster, write, tmp_path):
    first = write(at={"certificate-authority": "ca"}, file="one/config", users=None)
    second = write({"tokenFile": "token", "token": cluster.token}, file="two/config")
    (tmp_path / "one/ca").write_bytes(cluster.certificate.read_bytes())
    (tmp_path / "two/token").write_text(f"{cluster.kubelet_token}\n")
    assert agreed(f"{first}:{second}")["username"] == NODE


def test_impersonation(cluster, write):
    extra = {"example.com/scope": ["read", "write"]}
    user = {"token": cluster.token, "as": "zoë", "as-uid": "7", "as-groups": ["g", "h,i"]}
    assert agreed(write(user | {"as-user-extra": extra})) == {
        "username": "zoë",
        "uid": "7",
        "groups": ["g", "h,i", "system:authenticated"],
        "extra": extra,
    }


def test_ways_to_trust_the_server(cluster, write):
    inline = encoded(cluster.certificate.read_bytes())
    agreed(write(at={"certificate-authority": None, "certificate-authority-data": inline}))
    agreed(write(at={"certificate-authority": None, "insecure-skip-tls-verify": True}))
    agreed(write(at={"tls-server-name": "kubernetes.default"}))


def test_prefixes_passwords_and_client_certificates(gateway, write, plugin, tmp_path):
    certificate, key = ((tmp_path / f"alice.{part}").read_text() for part in ("crt", "key"))
    inline = {
        "client-certificate-data": encoded(certificate.encode()),
        "client-key-data": encoded(key.encode()),
    }
    for user, expected in [
        ({"username": "me", "password": "pä"}, [f"Basic {encoded('me:pä'.encode())}", None]),
        ({"client-certificate": "alice.crt", "client-key": "alice.key"}, [None, "alice"]),
        (inline | {"token": "t"}, ["Bearer t", "alice"]),
        (plugin(clientCertificateData=certificate, clientKeyData=key), [None, "alice"]),
    ]:
        files = write(user, gateway)
        with closing(Kube(files)) as kube:
            assert json.loads(kube.probe("/version")) == ["/k8s/c-1/version", *expected]
        # With --raw, kubectl drops the server's prefix.
        assert json.loads(kubectl(files, "get", "--raw", "/version").stdout)[1:] == expected


@pytest.mark.parametrize(
    ("user", "at", "message"),
    [
        ({"token": "hunter2", "username": "me"}, {}, "both a token and a username"),
        ({"token": "hunter2\nx"}, {}, "line break"),
        ({"token": ["hunter2"]}, {}, "users[0].user.token: expected a valid string"),
        ({"token": "hunter2", "as-groups": ["g"]}, {}, "need `as`"),
        ({"token": "hunter2", "as": "a\nb"}, {}, "line break"),
        ({"tokenFile": "missing"}, {}, "cannot read a token from"),
        ({"client-certificate-data": "aHVudGVyMg=="}, {}, "client-certificate and client-key"),
        ({"auth-provider": {"name": "gcp"}}, {}, "auth-provider: unsupported"),
        (None, {"insecure-skip-tls-verify": True}, "both a certificate-authority and insecure"),
        (None, {"certificate-authority-data": "eA=="}, "both certificate-authority and"),
        (None, {"certificate-authority": "missing"}, "cannot read"),
        (None, {"certificate-authority": "config"}, "not a PEM certificate"),
        (None, {"certificate-authority": None}, "CERTIFICATE_VERIFY_FAILED"),
        (None, {"tls-server-name": "other.invalid"}, "other.invalid"),
        (None, {"proxy-url": "http://me:hunter2@127.0.0.1:port"}, "not a valid URL"),
    ],
)
def test_what_kubectl_refuses_is_refused_by_name(write, user, at, message):
    assert kubectl(files := write(user, at)).returncode
    assert message in refusal(files)


def test_bad_files(write, tmp_path):
    assert "no current-context" in refusal(write(**{"current-context": ""}))
    assert 'no user "a"' in refusal(write(users=[]))
    assert 'a second user "a"' in refusal(write(users=[{"name": "a"}] * 2))
    assert "clusters: expected a list" in refusal(write(clusters="hunter2"))
    assert "socks5://" in refusal(write(at={"proxy-url": f"socks5://me:hunter2@127.0.0.1:{free_port()}"}))
    assert "https://HOST" in refusal(write(at={"server": f"https://me:hunter2@127.0.0.1:{free_port()}"}))
    assert "Is a directory" in refusal(str(tmp_path))
    for text in ("hunter2", "token: hunter2: x", "\0"):
        (tmp_path / "bad").write_text(text)
        assert f"{tmp_path}/bad" in refusal(f"{write()}:{tmp_path}/bad")


def test_a_plugin_is_told_what_kubectl_tells_it(cluster, write, plugin):
    user = plugin(token=cluster.kubelet_token, options={"provideClusterInfo": True})
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}]
    assert (
        agreed(write(user, {"extensions": extensions, "tls-server-name": "kubernetes"}))["username"] == NODE
    )
    theirs, ours = plugin.runs()
    assert ours == theirs
    assert agreed(write(user | {"token": cluster.token}))["username"] == "admin"


def test_a_plugin_runs_again_only_after_a_401_or_expiry(cluster, write, plugin):
    with closing(Kube(write(plugin(token="revoked")))) as kube:
        with pytest.raises(ApiError, match="401"):
            whoami(kube)
        plugin(token=cluster.token, expirationTimestamp="2001-01-01T00:00:00Z")
        assert whoami(kube)["username"] == "admin"
        soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 120))
        plugin(token=cluster.kubelet_token, expirationTimestamp=soon)
        with ThreadPoolExecutor(4) as threads:
            assert {who["username"] for who in threads.map(whoami, [kube, kube.unthrottled()] * 4)} == {NODE}
    assert len(plugin.runs()) == 3


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        ("exit 3", {}, "failed with exit code 3"),
        ("exec tail -f /dev/null", {}, "did not finish"),
        ("echo hunter2", {}, "no valid ExecCredential"),
        ('cat "$DIR/credential"', {}, "no valid ExecCredential"),
        ("", {"command": "./absent", "installHint": "Get it\nfrom us"}, "Get it from us"),
        ("", {"interactiveMode": "Always"}, "run this in a terminal"),
    ],
)
def test_a_broken_plugin_is_an_error(write, plugin, monkeypatch, script, options, message):
    if "finish" in message:
        monkeypatch.setattr(credential_plugin, "TIMEOUT", 0.2)
    assert message in refusal(write(plugin(script, options)), Unreachable)


def test_a_blank_token_from_a_plugin_is_an_error(write, plugin):
    assert "no valid ExecCredential" in refusal(write(plugin(token=" ")), Unreachable)


def test_a_proxy_url_and_its_password(write, proxy):
    agreed(write(at={"proxy-url": f"http://me:p%40ss@{proxy}"}))
    assert "407" in refusal(write(at={"proxy-url": f"http://me:hunter2@{proxy}"}), Unreachable)
    refusal(write(at={"proxy-url": f"http://me:hunter2@127.0.0.1:{free_port()}"}), Unreachable)


def test_https_proxy_is_used_except_for_loopback(write, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"me:p%40ss@{proxy}")
    agreed(write(at={"server": "https://cluster.invalid", "tls-server-name": "kubernetes"}))
    monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy}")
    agreed(write())


@pytest.mark.parametrize(
    ("host", "exempting", "not_exempting"),
    [
        ("api.corp.invalid", ["*", "x, CORP.invalid", ".corp.invalid", "*.invalid:443"], ["", "orp.invalid"]),
        ("corp.invalid:6443", ["corp.invalid:6443"], [".corp.invalid", "corp.invalid:443"]),
        ("192.0.2.1", ["192.0.2.0/24", "192.0.2.1"], ["192.0.2.128/25"]),
        ("[2001:db8::1]", ["2001:db8::/32", "[2001:db8::1]:443"], ["192.0.2.0/24"]),
    ],
)
def test_no_proxy(monkeypatch, host, exempting, not_exempting):
    monkeypatch.setenv("https_proxy", "proxy")
    for value in exempting + not_exempting:
        monkeypatch.setenv("NO_PROXY", value)
        assert bool(transport.proxy_from_environment(parse_url(f"https://{host}"))) != (value in exempting)


def test_a_client_keeps_its_context_and_takes_only_that_users_new_token(cluster, write):
    files = f"{write({'token': 'revoked'})}:{write(file='other', name='b')}"
    with closing(Kube(files)) as kube:

        def still_refused():
            for client in (kube, kube, kube.unthrottled()):
                with pytest.raises(ApiError, match="401"):
                    whoami(client)

        for change in (["use-context", "b"], ["set-context", "a", "--user=b"]):
            assert kubectl(files, "config", *change).returncode == 0
            still_refused()
        write(at={"server": f"https://127.0.0.1:{free_port()}"})
        still_refused()
        write(users="half written")
        still_refused()
        write({"token": cluster.kubelet_token}, **{"current-context": "b"})
        assert renewed(kube) == NODE


def test_a_pods_token_rotates(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token := tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(cluster.certificate))
    monkeypatch.setattr(transport, "TOKEN_FILE_LIFE", 0.1)
    assert "service account" in refusal(None)
    token.write_text(cluster.token)
    with closing(Kube(None)) as kube:
        assert whoami(kube)["username"] == "admin"
        token.write_text(cluster.kubelet_token)
        until(lambda: whoami(kube)["username"] == NODE)


def test_install_and_up_name_their_context_and_up_hands_it_on(rig, write):
    env = {"KUBECONFIG": f"{write(name='staging')}:{write(file='prod', name='prod')}"}
    assert rig.cli("install", env=env).startswith(f"Context: staging ({rig.kube.host})\n")
    up = rig.spawn("up", "--workers", "1", "--listen", f"127.0.0.1:{free_port()}", env=env)

    def pinned():
        children = Path(f"/proc/{up.pid}/task/{up.pid}/children").read_text().split()
        return sum("--context=staging" in Path(f"/proc/{pid}/cmdline").read_text() for pid in children)

    until(lambda: pinned() == 4)
    assert rig.logged(up, "cluster")[0]["context"] == "staging"
