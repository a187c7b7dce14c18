"""Every role on this machine, against a real cluster."""

import shlex
import shutil
from contextlib import ExitStack
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

from queueworker import logs
from queueworker.engine.process.context import Context
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import NAMESPACES
from queueworker.sandbox.processes import QUEUEWORKER, running, wait_until
from queueworker.sandbox.servers import RedisServer

_GRACE = 30


def run_all_roles(context: Context, workers: int, dashboard: tuple[str, int], log_format: str) -> None:
    """Run until a signal arrives or a role exits. Either ends it with an exception."""
    logs.info("cluster", context=context.kube.context, server=context.kube.host)
    namespace = context.settings.namespace
    if not context.kube.get(NAMESPACES, namespace):
        raise QueueworkerError(f'namespace "{namespace}" is missing; run `queueworker install`')
    with ExitStack() as stack:
        if not context.redis_url:
            directory = Path(stack.enter_context(TemporaryDirectory(prefix="queueworker-")))
            redis = RedisServer(directory, shutil.which("redis-server"))
            stack.enter_context(redis.running())
            context.redis_url = redis.url
            (directory / "env").write_text(_exports(context))
            logs.info("redis-started", hint=f"for other commands, first run: . {directory}/env")
        context.verify()
        given = {
            "log-format": log_format,
            "settings": context.settings_path,
            "kubeconfig": context.kubeconfig,
            "context": context.kube.context,
        }
        shared = [f"--{name}={value}" for name, value in given.items() if value]
        env = {"REDIS_URL": context.redis_url}
        roles = {}
        for name in ("write", *["work"] * workers, "watch", "dashboard"):
            own = ["--listen={}:{}".format(*dashboard)] if name == "dashboard" else []
            process = stack.enter_context(running([*QUEUEWORKER, name, *own, *shared], env=env, grace=_GRACE))
            roles[process] = name
        ended = wait_until(lambda: [name for role, name in roles.items() if role.poll() is not None], "", inf)
        raise QueueworkerError(f"`queueworker {ended[0]}` exited, so the other roles were stopped; see above")


def _exports(context: Context) -> str:
    settings = context.settings_path and context.settings_path.absolute()
    variables = {"REDIS_URL": context.redis_url, "QUEUEWORKER_SETTINGS": settings}
    return "".join(f"export {name}={shlex.quote(str(value))}\n" for name, value in variables.items() if value)
