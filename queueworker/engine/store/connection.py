"""Connecting to Redis, and making sure that it is the right one."""

import re
from collections.abc import Callable
from socket import socket
from typing import Any, NamedTuple

import orjson
from redis import Connection, ConnectionPool, Redis, SSLConnection, exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from queueworker import logs
from queueworker.engine.store import sentinel
from queueworker.errors import QueueworkerError, UsageError

FORMAT = 1  # This covers everything under the `qw:` prefix.
_OWNER = "qw:owner"
_FULL = 0.97  # Its use swings about the limit, since it frees buffers after each refusal.
_FORM = "redis://[USER:PASSWORD@]HOST:PORT/DB (rediss:// for TLS, redis+sentinel:// for Sentinel)"

# This Lua gives the id of this run of the server, which changes on every restart and failover.
RUN_ID = "string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')"


class _Redis(Redis):
    def parse_response(self, connection: Any, command_name: Any, **options: Any) -> Any:
        try:
            return super().parse_response(connection, command_name, **options)  # type: ignore[no-untyped-call]
        except exceptions.ReadOnlyError:
            # After a failover the name leads to the new primary, but open sockets stay with the old one.
            connection.disconnect()
            self.connection_pool.disconnect(inuse_connections=False)
            raise


class NoRedis(UsageError):
    """None is named. Some commands can do without."""


class OutOfReach(exceptions.ConnectionError):
    """The way to an install's Redis is barred. Its text has both the cause and the remedy."""


class OffLimits(OutOfReach):
    """The user has only the right to look."""


class Route(NamedTuple):
    url: str | None
    dial: Callable[[], socket] | None = None  # This connects in place of the URL's host and port.
    authority: str | None = None  # This stands in for the URL's `ssl_ca_certs`, a file that only pods have.


def connect(url: str | Route | None, *, text: bool = True, timeout: float = 5) -> Redis:
    """Replies are text, but rq needs a client that leaves them as bytes."""
    url, dial, authority = url if isinstance(url, Route) else Route(url)
    if not url:
        raise NoRedis("no Redis is named; set REDIS_URL or pass --redis-url, like redis://HOST:6379/0")
    # After a lost reply, redis-py's own retry would run a command twice.
    options = {"retry": Retry(NoBackoff(), 0), "protocol": 2, "socket_timeout": timeout}
    options |= {"decode_responses": text, "encoding_errors": "surrogateescape"}
    has_sentinels = "sentinel" in url.partition(":")[0].lower()
    try:
        pool = (sentinel.pool_for if has_sentinels else ConnectionPool.from_url)(url, **options)
        pool.connection_class(**pool.connection_kwargs)  # This finds a mistyped option, and opens nothing.
    except (ValueError, TypeError, exceptions.RedisError):
        form = f"{sentinel.FORM} (rediss+sentinel:// for TLS)" if has_sentinels else _FORM
        remedy = (
            f"write it as {form}, with passwords URL-encoded and only the options of docs/reference/redis.md"
        )
        # The original error may quote a part of the password.
        raise UsageError(f"the Redis URL is not valid; {remedy}") from None
    if authority:
        pool.connection_kwargs |= {"ssl_ca_certs": None, "ssl_ca_data": authority}
    if dial:
        pool.connection_class = _dialling(dial, tls=pool.connection_class is SSLConnection)
    return _Redis.from_pool(pool)


def _dialling(dial: Callable[[], socket], *, tls: bool) -> type[Connection]:
    class Dialling(Connection):
        def _connect(self) -> socket:
            try:
                connected = dial()
            except QueueworkerError as error:
                raise OutOfReach(f"cannot reach Redis: {error}") from error
            connected.settimeout(self.socket_timeout)
            return connected

    return type("DiallingWithTls", (SSLConnection, Dialling), {}) if tls else Dialling


def address(url: str) -> str:
    """Give a valid URL without its scheme, login and options, which is safe to show."""
    return re.split("[?#]", url.partition("://")[2])[0].rpartition("@")[2]


@logs.describe.register
def explain(error: exceptions.RedisError) -> str:
    """Give a Redis error as one line with its remedy."""
    cause = logs.redact(str(error).partition(" script: ")[0].rstrip("."))
    if isinstance(error, sentinel.NoPrimary | OutOfReach):
        return cause
    if isinstance(error, exceptions.AuthenticationError):
        return f"Redis refused the login: {cause}; check the user and password in REDIS_URL"
    if isinstance(error, exceptions.ConnectionError | exceptions.TimeoutError):
        return f"cannot reach Redis: {cause}; check that it is running, and REDIS_URL"
    if isinstance(error, exceptions.NoPermissionError):
        return f"Redis refused a command: {cause}; docs/reference/redis.md gives the ACL rule"
    if isinstance(error, exceptions.OutOfMemoryError):
        return "Redis is out of memory; raise its maxmemory"
    if isinstance(error, exceptions.ClusterError | exceptions.AskError) or "cluster mode" in cause:
        return "Redis Cluster is not supported; use a single primary"
    if isinstance(error, exceptions.ReadOnlyError):
        return "Redis is a read-only replica; point REDIS_URL at the primary"
    if cause.startswith("unknown command"):
        remedy = "if it is a Sentinel, use redis+sentinel:// in REDIS_URL; see docs/reference/redis.md"
        return f"Redis answered: {cause.partition(',')[0]}; {remedy}"
    return f"Redis answered: {cause}; check the server, and REDIS_URL"


def check_server(redis: Redis) -> str | None:
    """Refuse a server that cannot work, and return a warning about one that may lose keys."""
    server: Any = redis.info()
    if server.get("cluster_enabled"):
        raise UsageError("Redis Cluster is not supported; use a single primary")
    version = str(server["redis_version"])
    if tuple(map(int, version.split(".")[:2])) < (6, 2):
        raise UsageError(f"Redis {version} is too old; use 6.2 or later")
    return Memory.of(server).eviction


class Memory(NamedTuple):
    """What is wrong with a server's memory, each with its remedy."""

    full: str | None
    eviction: str | None
    has_evicted: bool

    @classmethod
    def of(cls, server: Any) -> "Memory":
        used, limit = server.get("used_memory", 0), server.get("maxmemory", 0)
        policy, evicted = server.get("maxmemory_policy", "noeviction"), server.get("evicted_keys", 0)
        if policy != "noeviction":
            what = f"has evicted {evicted} keys, and loses" if evicted else "may evict"
            return cls(
                None,
                f"Redis {what} queued work (maxmemory-policy is {policy}); set it to noeviction",
                bool(evicted),
            )
        size = f"{used >> 20} of {limit >> 20} MiB"
        full = f"Redis is out of memory ({size}), so no work is done; raise its maxmemory"
        return cls(full if limit and used >= _FULL * limit else None, None, False)


class OtherMode(UsageError):
    """The database belongs to a dry run and this process is live, or the other way round."""


def switch_mode(redis: Any, *, dry_run: bool) -> None:
    """The writes that a dry run has queued rest on messages never sent, so none of them is carried over."""
    owner = orjson.loads(redis.get(_OWNER) or "null")
    if owner and owner["dryRun"] != dry_run:
        logs.warning("mode-switched", dryRun=dry_run)
        queued = list(redis.scan_iter("qw:mailbox:*", count=5000))
        switched = orjson.dumps(owner | {"dryRun": dry_run})
        redis.pipeline().delete(_OWNER, *queued).set(_OWNER, switched).execute()


def claim_database(redis: Redis, cluster: str, host: str, *, dry_run: bool) -> None:
    """Tie an empty database to this cluster, and refuse one that belongs to another."""
    mine: dict[str, Any] = {"format": FORMAT, "cluster": cluster, "host": host, "dryRun": dry_run}
    if not (stored := redis.get(_OWNER)):
        redis.set(_OWNER, orjson.dumps(mine), nx=True)
        stored = redis.get(_OWNER)
    owner = orjson.loads(stored) if stored else mine
    remedy = "use another database number in REDIS_URL"
    if owner["format"] > FORMAT:
        raise UsageError(f"this Redis database was written by a later queueworker; upgrade, or {remedy}")
    if owner["cluster"] != cluster:
        raise UsageError(
            f"this Redis database belongs to another cluster (first reached at {owner['host']}), "
            f"not the one at {host}; check the kubeconfig's context, or {remedy}"
        )
    if owner["dryRun"] != dry_run:
        theirs = "a dry run, and these settings lack `dryRun: true`" if owner["dryRun"] else "a live install"
        takeover = ", or start the roles with --wait to take it over once the live ones have stopped"
        raise OtherMode(f"this Redis database belongs to {theirs}; {remedy}{takeover if dry_run else ''}")
