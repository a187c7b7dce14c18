"""The guests' disk with our images' large layers on it. A guest takes minutes to unpack those."""

from queueworker.kube.objects import digest
from tests.nodes import disk, images
from tests.nodes.guest import Guest
from tests.nodes.network import REGISTRY
from tests.nodes.tools import CACHE, say
from tests.support.rig import until


def build(directory):
    cold = disk.build()
    warm = CACHE / f"disk-warm-{digest([cold.name, images.large_layers()])[:8]}.qcow2"
    if not warm.exists():
        say("Unpacking the images in a guest (once)")
        for old in CACHE.glob("disk-warm-*"):
            old.unlink()
        with Guest(3, directory).running(cold, CACHE / "unfinished.qcow2") as (guest, qemu):
            guest.sh("systemctl start containerd")
            for name in ("busybox", "redis", "queueworker"):
                guest.sh(
                    f"ctr -n k8s.io images pull --plain-http {REGISTRY}/{name}:earlier >/dev/null",
                    seconds=1200,
                )
            guest.sh("systemd-run --on-active=2 --timer-property=AccuracySec=1 systemctl poweroff")
            until(lambda: qemu.poll() is not None, 300)
        (CACHE / "unfinished.qcow2").rename(warm)
    return warm
