"""The disk that every guest starts from: Debian, systemd, containerd and a kubelet."""

import shutil
from pathlib import Path

from queueworker.kube.objects import digest
from queueworker.sandbox.programs import program
from tests.nodes.tools import CACHE, bootstrap, run, say

FILES = Path(__file__).with_name("guest")
KUBELETS = ("1.34.0", "1.34.3")  # A guest starts with the first.
PACKAGES = (
    "systemd,systemd-sysv,udev,dbus,linux-image-cloud-amd64,kmod,apparmor,qemu-guest-agent,busybox-static,"
    "containerd,runc,containernetworking-plugins,iproute2,iptables,conntrack"
)


def debian():
    root = CACHE / f"debian-{digest(PACKAGES)[:8]}"
    if not root.exists():
        say("Fetching Debian for the guests (once)")
        shutil.rmtree(unfinished := CACHE / "unfinished", ignore_errors=True)
        bootstrap(unfinished, PACKAGES)
        unfinished.rename(root)
    return root


def build():
    """Each guest writes to an overlay of its own, so this disk stays as it is."""
    files = {str(path.relative_to(FILES)): path.read_text() for path in FILES.rglob("*") if path.is_file()}
    disk = CACHE / f"disk-{digest([PACKAGES, KUBELETS, sorted(files.items())])[:8]}.raw"
    if disk.exists():
        return disk
    base, root, unfinished = debian(), CACHE / "root", CACHE / "unfinished.raw"
    say("Building the guests' disk")
    run("rm", "-rf", root, unfinished, *CACHE.glob("disk-*"))
    run("cp", "-a", base, root)
    shutil.copytree(FILES, root, dirs_exist_ok=True, copy_function=shutil.copyfile)
    (root / "etc/hostname").unlink()  # The kernel's command line has it.
    for version in KUBELETS:
        (folder := root / f"opt/kubernetes/v{version}").mkdir(parents=True)
        for name in ("kubelet", "kube-proxy"):
            shutil.copy(program(name, [f"kubernetes-node=={version}"]), folder)
    shutil.copy(root / f"opt/kubernetes/v{KUBELETS[0]}/kubelet", root / "usr/bin")
    shutil.copy(root / f"opt/kubernetes/v{KUBELETS[0]}/kube-proxy", root / "usr/bin")
    run("systemctl", f"--root={root}", "enable", "network", "kubelet", "kube-proxy")
    run("systemctl", f"--root={root}", "mask", "timers.target", "getty.target")
    run("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", root, unfinished, "12G")
    shutil.rmtree(root)
    return unfinished.rename(disk)
