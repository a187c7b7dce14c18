"""The servers' binaries: fetched from conda-forge once, and kept per user."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tenacity import retry, stop_after_attempt, wait_exponential

from queueworker.errors import QueueworkerError, UsageError
from queueworker.kube.objects import digest

PACKAGES = (
    "etcd==3.4.16",
    "kubernetes-client==1.34.3",
    "kubernetes-helm==4.2.0",
    "kubernetes-server==1.34.3",
    "redis-server==8.8.0",
)


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "queueworker"


def program(name: str, packages: Sequence[str] = PACKAGES) -> Path:
    """Each set of packages has a folder of its own."""
    prefix = cache() / f"sandbox-{digest(packages)[:8]}"
    if not (prefix / "complete").exists():
        _install(prefix, packages)
    return prefix / "bin" / name


def _install(prefix: Path, packages: Sequence[str]) -> None:
    if sys.platform != "linux":
        raise UsageError("the sandbox runs on Linux only")
    if not find_spec("rattler"):
        remedy = "install it from the checkout with: pip install '.[sandbox]'"
        raise UsageError(f"the sandbox is an extra; {remedy}")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "complete").exists():
            return
        shutil.rmtree(prefix, ignore_errors=True)
        what = "etcd, Kubernetes and Redis (once; 800 MB on disk)" if packages == PACKAGES else packages[0]
        print(f"Fetching {what} into {prefix}", file=sys.stderr)
        # The download has a process of its own, so that rattler's threads do not outlive it.
        if subprocess.run([sys.executable, "-m", __name__, str(prefix), *packages], check=False).returncode:
            remedy = "check the network, and try again"
            raise QueueworkerError(f"cannot fetch the sandbox from conda-forge; {remedy}")
        (prefix / "complete").touch()


@retry(stop=stop_after_attempt(4), wait=wait_exponential(2), reraise=True)
async def _fetch(prefix: str, *packages: str) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=True)


if __name__ == "__main__":
    try:
        asyncio.run(_fetch(*sys.argv[1:]))
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(" ".join(str(error).split()) or 1)
