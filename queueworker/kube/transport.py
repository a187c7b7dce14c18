"""Connections and credentials for one context, by kubectl's rules."""

import math
import os
import re
import ssl
import threading
import time
from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import quote, unquote

import urllib3
from urllib3.util import Url, make_headers, parse_url

from queueworker.errors import UsageError
from queueworker.kube import credential_plugin
from queueworker.kube.failures import Unreachable, api_error
from queueworker.kube.kubeconfig import REMEDY, Choice, Cluster, choose, either

TOKEN_FILE_LIFE = 60.0


class Transport:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._kubeconfig = kubeconfig
        self._lock = threading.Lock()
        self._use(choose(kubeconfig, context))
        self.context, self.host = self._choice.context, self._choice.cluster.server.rstrip("/")
        server = parse_url(self.host)
        # Paths are added to this. A proxy must be told the host, unless it only sees a tunnel.
        self.root = self.host if self._manager.proxy and server.scheme == "http" else server.path or ""

    def identity(self) -> tuple[urllib3.HTTPConnectionPool, urllib3.HTTPHeaderDict]:
        """The two are taken together, because a client certificate lives in the pool."""
        with self._lock:
            if time.time() >= self._expires:
                self._renew()
            return self._pool, self._headers.copy()

    def websocket(self, path: str, timeout: float, if_forbidden: str | None) -> Any:
        """The kubernetes package would connect by its own reading of the kubeconfig, which may differ."""
        import websocket

        _, identity = self.identity()
        options, proxy = self._manager.connection_pool_kw, self._manager.proxy
        login = getattr(self._manager, "proxy_headers", {}).get("proxy-authorization", "")
        try:
            return websocket.create_connection(
                "ws" + self.host.removeprefix("http") + path,
                timeout,
                header=[f"{k}: {v.encode('latin-1').decode()}" for k, v in identity.iteritems()],
                subprotocols=["v4.channel.k8s.io"],
                suppress_origin=True,
                sslopt={"context": options["ssl_context"], "server_hostname": options["server_hostname"]},
                http_no_proxy=["-" if proxy else "*"],
                http_proxy_host=proxy and proxy.host,
                http_proxy_port=proxy and proxy.port,
                http_proxy_auth=login and b64decode(login.split()[1]).decode().split(":", 1),
            )
        except websocket.WebSocketBadStatusException as error:
            raise api_error(error.status_code, error.resp_body or b"", "", if_forbidden) from None
        except (OSError, websocket.WebSocketException) as error:
            raise Unreachable(f"cannot open a stream to {self.host}: {error}") from error

    def drop_connections(self) -> None:
        self._manager.clear()
        self._pool = self._manager.connection_from_url(self._choice.cluster.server)

    def refused(self, pool: urllib3.HTTPConnectionPool) -> None:
        """After a 401, look for new credentials, but only those of the same user at the same server."""
        with self._lock, suppress(UsageError, OSError):  # The file may be in the middle of a rewrite.
            if pool is self._pool:  # Otherwise another thread has already looked.
                self._expires = 0.0
                old, new = self._choice, choose(self._kubeconfig, self.context)
                if (new.user_name, new.cluster.server) == (old.user_name, old.cluster.server):
                    self._use(new)

    def _use(self, choice: Choice) -> None:
        cluster, user = choice.cluster, choice.user
        pairs = [("User", user.as_user), ("Uid", user.as_uid), *(("Group", name) for name in user.as_groups)]
        pairs += [(f"Extra-{quote(k, safe='')}", v) for k, many in user.as_user_extra.items() for v in many]
        try:
            certificate = either("client-certificate", user.client_certificate, user.client_certificate_data)
            key = certificate and either("client-key", user.client_key, user.client_key_data)
            if user.token and (user.username or user.password):
                raise ValueError("it has both a token and a username or password")
            if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
                raise ValueError("as-uid, as-groups and as-user-extra need `as`")
            if any("\n" in value or "\r" in value for _, value in pairs):
                raise ValueError("a name to impersonate holds a line break")
            if not re.match(r"https?://[^/@]+(/|$)", cluster.server):
                raise ValueError("its server is not like https://HOST[:PORT][/PATH]")
            server = parse_url(cluster.server)
            self._manager = _manager(cluster, certificate + b"\n" + key if certificate else b"")
        except ValueError as error:
            raise UsageError(f'cannot use context "{choice.context}": {error}; {REMEDY}') from error
        # The standard library sends headers as Latin-1, and the API server reads them as UTF-8.
        self._headers = urllib3.HTTPHeaderDict(
            [(f"Impersonate-{name}", value.encode().decode("latin-1")) for name, value in pairs if value]
        )
        self._choice, self._expires = choice, 0.0
        self.drop_connections()
        self._plugin = None if user.token or user.token_file or user.username or certificate else user.exec
        self._private = server.scheme == "https" or (_is_loopback(server) and not cluster.proxy_url)

    def _renew(self) -> None:
        cluster, user = self._choice.cluster, self._choice.user
        token, expires = user.token, math.inf
        if not self._private:  # Credentials never cross a network in the clear.
            return
        if self._plugin:
            token, pem, expires = credential_plugin.run(self._plugin, cluster)
            try:
                self._manager = _manager(cluster, pem)
                self.drop_connections()
            except ValueError as error:
                raise Unreachable(f"{error}; check the credential plugin {self._plugin.command}") from error
        elif user.token_file:
            with suppress(OSError, ValueError):  # The last token serves while the file is being replaced.
                token = Path(user.token_file).read_text().strip()
            if not (token or "Authorization" in self._headers):
                raise Unreachable(f"cannot read a token from {user.token_file}; check that file")
            expires = time.time() + TOKEN_FILE_LIFE
        if not (token.isascii() and token.isprintable()):  # The HTTP library's own error would quote it.
            raise Unreachable(f"the token holds a line break or another stray character; {REMEDY}")
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        elif user.username:
            self._headers.update(
                make_headers(basic_auth=f"{user.username}:{user.password}", basic_auth_encoding="utf-8")
            )
        self._expires = expires


def _manager(cluster: Cluster, certificate_and_key: bytes) -> urllib3.PoolManager:
    # Python 3.13's default context is stricter than kubectl, and refuses older clusters' certificates.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    tls.hostname_checks_common_name = False
    authority = cluster.authority()
    if cluster.insecure_skip_tls_verify:
        if authority:
            raise ValueError("it has both a certificate-authority and insecure-skip-tls-verify")
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    try:
        what = "certificate-authority is not a PEM certificate"
        if authority:
            tls.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        else:
            tls.load_default_certs()
        what = "client-certificate and client-key are not a matching, unencrypted PEM pair"
        if certificate_and_key:
            with NamedTemporaryFile(buffering=0) as file:  # The ssl module takes keys only from files.
                file.write(certificate_and_key)
                tls.load_cert_chain(file.name, password="")
    except ssl.SSLError as error:
        raise ValueError(what) from error
    options: dict[str, Any] = {"maxsize": 40, "ssl_context": tls, "cert_reqs": tls.verify_mode}
    options["server_hostname"] = cluster.tls_server_name or None
    if not (address := cluster.proxy_url or proxy_from_environment(parse_url(cluster.server))):
        return urllib3.PoolManager(**options)
    try:
        proxy = parse_url(address if "://" in address else f"http://{address}")
    except ValueError:  # Its text holds the password.
        raise ValueError("its proxy-url or HTTPS_PROXY is not a valid URL") from None
    if proxy.scheme not in ("http", "https"):
        raise ValueError(f"{proxy.scheme}:// in proxy-url or HTTPS_PROXY is not supported, only http(s)://")
    login = make_headers(
        proxy_basic_auth=proxy.auth and unquote(proxy.auth), proxy_basic_auth_encoding="utf-8"
    )
    return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=login, **options)


def proxy_from_environment(server: Url) -> str:
    """Go's rules, which differ from Python's for loopback, leading dots, and upper case."""
    proxy, exempt = (
        os.environ.get(name.upper()) or os.environ.get(name, "")
        for name in (f"{server.scheme}_proxy", "no_proxy")
    )
    host, port = str(server.host).strip("[]"), server.port or (443 if server.scheme == "https" else 80)
    for item in exempt.lower().split(","):
        item = item.strip().removesuffix(f":{port}").strip("[]")
        with suppress(ValueError):
            if ip_address(host) in ip_network(item, strict=False):
                return ""
        if item in ("*", host) or (item and host.endswith("." + item.lstrip("*."))):
            return ""
    return "" if _is_loopback(server) else proxy


def _is_loopback(server: Url) -> bool:
    with suppress(ValueError):
        return ip_address(str(server.host).strip("[]")).is_loopback
    return server.host == "localhost"
