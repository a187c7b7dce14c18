"""The programs of this machine that the guests are built and run with."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from queueworker.errors import QueueworkerError
from queueworker.sandbox import programs

CHECKOUT = Path(__file__).parents[2]
CACHE = programs.cache() / "nodes"
DEBIAN_PACKAGES = {
    "buildah": "buildah",
    "dnsmasq": "dnsmasq-base",
    "ip": "iproute2",
    "mke2fs": "e2fsprogs",
    "mmdebstrap": "mmdebstrap",
    "qemu-img": "qemu-utils",
    "qemu-system-x86_64": "qemu-system-x86",
}

say = partial(print, file=sys.stderr, flush=True)


def run(*argv, env=None, stdin=""):
    argv = list(map(str, argv))
    done = subprocess.run(argv, env=os.environ | (env or {}), input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise QueueworkerError(f"`{' '.join(argv)}` failed: {(done.stdout + done.stderr).strip()[-2000:]}")
    return done.stdout


def install_what_is_missing():
    if os.geteuid() or os.uname().machine != "x86_64":
        raise QueueworkerError(
            "this needs root, for its disks and its network namespace, and an x86-64 Linux"
        )
    if missing := [package for name, package in DEBIAN_PACKAGES.items() if not shutil.which(name)]:
        if not shutil.which("apt-get"):
            raise QueueworkerError(f"install what Debian calls {', '.join(missing)}, and try again")
        say(f"Installing {', '.join(missing)}")
        run("apt-get", "update")
        run(
            "apt-get",
            "install",
            "-y",
            "--no-install-recommends",
            *missing,
            env={"DEBIAN_FRONTEND": "noninteractive"},
        )


def bootstrap(target, packages):
    """Put a small Debian into a folder or a tar file, from this machine's own mirror if it has one."""
    query = ["apt-get", "indextargets", "--format=$(REPO_URI)", "Origin: Debian", "Codename: bookworm"]
    mirror = run(*query).split()[:1]
    no_docs = "--dpkgopt=path-exclude=/usr/share/{}/*".format
    options = ["--variant=minbase", f"--include={packages}", *map(no_docs, ("doc", "man", "locale"))]
    run("mmdebstrap", *options, "bookworm", target, *mirror)
