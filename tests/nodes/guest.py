"""One machine under QEMU's software emulation. Commands reach it over a serial line, and need no network."""

import json
import socket
from base64 import b64decode, b64encode
from contextlib import contextmanager, suppress
from secrets import randbelow

from queueworker.errors import QueueworkerError
from queueworker.sandbox.processes import running
from tests.nodes import disk, network
from tests.nodes.tools import run
from tests.support.rig import until


class Guest:
    def __init__(self, number, directory):
        self.name, self._number = f"node-{number}", number
        self._files = directory / self.name

    @contextmanager
    def running(self, base, overlay):
        """It writes to `overlay`, and leaves `base` as it is."""
        files, boot = self._files, disk.debian() / "boot"
        run("qemu-img", "create", "-q", "-f", "qcow2", "-F", base.suffix[1:], "-b", base, overlay)
        kernel = "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off fsck.mode=skip"
        options = f"""
            -accel tcg -cpu Nehalem -smp 1 -m 2560 -nodefaults -display none -serial file:{files}.console
            -kernel {next(boot.glob("vmlinuz-*"))} -initrd {next(boot.glob("initrd.img-*"))}
            -drive file={overlay},if=virtio,cache=unsafe -device virtio-rng -device virtio-serial
            -netdev tap,id=net,ifname={network.plug_in(self._number)},script=no,downscript=no
            -device virtio-net,netdev=net,romfile=,mac=52:54:00:77:00:0{self._number}
            -chardev file,id=journal,path={files}.journal -device virtconsole,chardev=journal
            -chardev socket,id=shell,path={files}.socket,server=on,wait=off
            -device virtserialport,chardev=shell,name=org.qemu.guest_agent.0
        """
        argv = ["qemu-system-x86_64", *options.split(), "-append", f"{kernel} systemd.hostname={self.name}"]
        with running(argv, files.with_suffix(".log")) as qemu:
            yield self, qemu

    def journal(self):
        """Give that of every boot."""
        return self._files.with_suffix(".journal").read_text(errors="replace")

    def boot_id(self):
        return self.sh("cat /proc/sys/kernel/random/boot_id")

    def write(self, path, text):
        self.sh(f"mkdir -p $(dirname {path}) && cat >{path}", text)

    def sh(self, command, stdin="", seconds=120):
        """A guest that is down is waited for."""
        start = {"path": "/bin/sh", "arg": ["-ec", command], "capture-output": True}
        with until(self._connect, 300) as line:
            process = _ask(line, "guest-exec", start | {"input-data": b64encode(stdin.encode()).decode()})
            ended = until(
                lambda: (found := _ask(line, "guest-exec-status", process))["exited"] and found, seconds
            )
        out, errors = (b64decode(ended.get(part, "")).decode().strip() for part in ("out-data", "err-data"))
        if ended.get("exitcode") != 0:
            raise QueueworkerError(f"`{command}` failed on {self.name}: {out}{errors}")
        return out

    def _connect(self):
        with suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(20)
            connection.connect(f"{self._files}.socket")
            line, mark = connection.makefile("rw"), randbelow(10**9)
            answer = _ask(line, "guest-sync", {"id": mark})
            while answer != mark:  # These are answers to earlier tries.
                answer = json.loads(line.readline()).get("return")
            return line
        return None


def _ask(line, command, arguments):
    print(json.dumps({"execute": command, "arguments": arguments}), file=line, flush=True)
    return json.loads(line.readline()).get("return")
