"""The images that the guests run. Each is a folder, which the registry serves as it is."""

import json
import os
import re
import shutil
import ssl

import yaml

from queueworker.errors import QueueworkerError
from queueworker.kube.objects import digest
from tests.nodes import disk
from tests.nodes.tools import CACHE, CHECKOUT, bootstrap, run, say

IMAGES = CACHE / "images"
_STORAGE = CACHE / "storage.conf"
# With chroot and vfs, buildah needs no container runtime.
_ENV = {"BUILDAH_ISOLATION": "chroot", "CONTAINERS_STORAGE_CONF": str(_STORAGE)}


def buildah(*arguments):
    return run("buildah", *arguments, env=_ENV).strip()


def build():
    IMAGES.mkdir(parents=True, exist_ok=True)
    _STORAGE.write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{CACHE}/storage"\nrunroot = "{CACHE}/run"\n'
    )
    python = re.search(r"^FROM (\S+)", (CHECKOUT / "Dockerfile").read_text(), re.MULTILINE)[1]
    redis = yaml.safe_load((CHECKOUT / "helm/values.yaml").read_text())["redis"]["bundled"]["image"]
    for name in (python, redis):
        _pull_or_stand_in(name)
    _export("redis", redis, lambda: redis)
    _export("busybox", disk.PACKAGES, _build_busybox)
    _export("queueworker", _sources(), _build_ours)


def _id_of(name):
    try:
        return buildah("images", "--quiet", name)
    except QueueworkerError:
        return None


def _pull_or_stand_in(name):
    try:
        _id_of(name) or buildah("pull", "--retry=0", name)
    except QueueworkerError:
        buildah("tag", (_id_of("stand-in") and "stand-in") or _build_stand_in(), name)
    if _id_of(name) == _id_of("stand-in"):
        say(f"{name} cannot be pulled, so Debian's own build stands in for it")


def _build_stand_in():
    """One image serves as both, so that a guest unpacks Debian only once."""
    say("Building a stand-in for the base images (once)")
    bootstrap(
        archive := CACHE / "stand-in.tar", "python3,python3-pip,python3-venv,python-is-python3,redis-server"
    )
    image = _from_scratch("stand-in", [archive, "/"], "--env=PATH=/usr/local/bin:/usr/bin:/usr/sbin")
    archive.unlink()
    return image


def _build_busybox():
    """It is each pod's sandbox, and the workloads of the scenarios."""
    sleeps = json.dumps(["/busybox", "sleep", "infinity"])
    return _from_scratch("busybox", [disk.debian() / "bin/busybox", "/busybox"], f"--entrypoint={sleeps}")


def _from_scratch(name, content, setting):
    container = buildah("from", "scratch")
    buildah("add", container, *content)
    buildah("config", setting, container)
    buildah("commit", "--rm", container, name)
    return name


def _sources():
    inputs = ["Dockerfile", *re.findall(r"^!(.*)", (CHECKOUT / ".dockerignore").read_text(), re.MULTILINE)]
    files = run(
        "git", "-C", CHECKOUT, "ls-files", "--cached", "--others", "--exclude-standard", *inputs
    ).split()
    return [(name, (CHECKOUT / name).read_text()) for name in sorted(files) if (CHECKOUT / name).is_file()]


def _build_ours():
    say("Building our image")
    # pip trusts what this machine trusts, and asks its mirror, if it has one.
    authorities = os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile
    flags = f"--layers -v {authorities}:/run/ca:ro --build-arg=PIP_CERT=/run/ca --build-arg=PIP_INDEX_URL"
    run("make", "-C", CHECKOUT, "image", "BUILDER=buildah", "IMAGE=queueworker", f"ARGS={flags}", env=_ENV)
    return "queueworker"


def large_layers():
    """Give all but the last of our own, which has our code."""
    manifests = (
        json.loads((IMAGES / name / "manifest.json").read_text()) for name in ("redis", "queueworker")
    )
    return [layer["digest"] for manifest in manifests for layer in manifest["layers"]][:-1]


def _export(name, inputs, build_it):
    folder = IMAGES / name
    if not (stamp := folder / f"made-from-{digest(inputs)}").exists():
        shutil.rmtree(folder, ignore_errors=True)
        buildah("push", "--format=oci", build_it(), f"dir:{folder}")
        stamp.touch()
