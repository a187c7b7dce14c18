"""The example scripts, with the real apt and dpkg in a folder. Stand-ins play kubeadm and systemctl."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.nights import EXAMPLES

pytestmark = [
    pytest.mark.server,
    pytest.mark.skipif(not shutil.which("apt-get"), reason="apt-get is not on PATH"),
]

_APT = """Dir "{0}/"; Dir::State::status "{0}/var/lib/dpkg/status"; APT::Sandbox::User "root";
DPkg::Options {{"--root={0}"; "--force-not-root"; "--log={0}/dpkg.log";}};"""
_FOLDERS = """etc/apt/apt.conf.d etc/apt/preferences.d var/lib/dpkg var/lib/kubelet var/lib/apt/lists/partial
var/cache/apt/archives/partial var/log/apt repository bin"""
_INSTALLED = "$(dpkg-query -W -f='${Version} ' kubeadm kubelet 2>/dev/null)"


class Machine:
    def __init__(self, root, packages, old, new):
        self.root, self._said = root, root / "said"
        for folder in _FOLDERS.split():
            (root / folder).mkdir(parents=True)
        (root / "var/lib/dpkg/status").touch()
        (root / "apt.conf").write_text(_APT.format(root))
        (root / "etc/apt/sources.list").write_text(f"deb [trusted=yes] copy:{root}/repository ./")
        path = f"{root}/bin:{os.environ['PATH']}:/usr/sbin:/sbin"
        self._env = {"DPKG_ROOT": str(root), "APT_CONFIG": f"{root}/apt.conf", "PATH": path}
        entries = (self._package(name, version) for name in packages for version in (old, new))
        (root / "repository/Packages").write_text("\n".join(entries))
        self.program("systemctl", f'echo "systemctl $1 {_INSTALLED}" >>{self._said}')
        self.sh("apt-get", "update")
        self.sh("apt-get", "install", "-y", *(f"{name}={old}" for name in packages))

    def _package(self, name, version):
        control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: -\nDescription: -\n"
        (source := self.root / "source/DEBIAN").mkdir(parents=True, exist_ok=True)
        (source / "control").write_text(control)
        file = self.root / f"repository/{name}_{version}_all.deb"
        self.sh("dpkg-deb", "--build", source.parent, file)
        checksum = self.sh("sha256sum", file).split()[0]
        return f"{control}Filename: ./{file.name}\nSize: {file.stat().st_size}\nSHA256: {checksum}\n"

    def program(self, name, text):
        (file := self.root / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        file.chmod(0o755)

    def sh(self, *argv, fails=False):
        done = subprocess.run(argv, env=self._env, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stderr if fails else done.stdout

    def lose_the_network(self):
        shutil.rmtree(self.root / "repository")

    def said(self):
        return [line.strip() for line in self._said.read_text().splitlines() if " show " not in line]


def test_a_package_goes_up_and_back_without_the_network(tmp_path):
    machine, script = (
        Machine(tmp_path, ["containerd"], "1.0-1", "2.0-1"),
        EXAMPLES / "components/containerd.sh",
    )
    assert "9.9" in machine.sh("sh", script, "prepare", "9.9", fails=True)
    machine.sh("sh", script, "prepare", "2.0-1")
    assert machine.sh("sh", script, "version") == "1.0-1"
    machine.lose_the_network()
    for version in ("2.0-1", "1.0-1"):
        machine.sh("sh", script, "apply", version)
        assert (machine.sh("sh", script, "version"), machine.sh("apt-mark", "showhold")) == (
            version,
            "containerd\n",
        )
    assert machine.said() == ["systemctl restart"] * 2


def test_the_kubelet_goes_up_in_kubeadms_order_and_back_with_its_old_config(tmp_path):
    machine = Machine(tmp_path, ["kubeadm", "kubelet", "kubectl"], "1.33.5-1.1", "1.34.3-1.1")
    # `make nodes` asks a real kubelet for its version in the same way.
    text = Path(EXAMPLES / "components/kubelet.sh").read_text()
    (script := tmp_path / "kubelet.sh").write_text(text.replace('"/proc/$pid/exe"', "kubelet"))
    machine.program("kubelet", "echo Kubernetes v1.33.5")
    config = tmp_path / "var/lib/kubelet/config.yaml"
    machine.program("kubeadm", f'echo "kubeadm $* {_INSTALLED}" >>{tmp_path}/said; echo new >{config}')
    for file in (config, config.with_name("kubeadm-flags.env")):
        file.write_text("old")
    assert machine.sh("sh", script, "version") == "v1.33.5\n"
    machine.sh("sh", script, "prepare", "v1.34.3")
    machine.lose_the_network()
    machine.sh("sh", script, "apply", "v1.34.3")
    assert config.read_text() == "new\n"
    machine.sh("sh", script, "apply", "v1.33.5")
    assert config.read_text() == "old"
    assert machine.said() == [
        "kubeadm upgrade node 1.34.3-1.1 1.33.5-1.1",
        "systemctl daemon-reload 1.34.3-1.1 1.34.3-1.1",
        "systemctl restart 1.34.3-1.1 1.34.3-1.1",
        "systemctl daemon-reload 1.33.5-1.1 1.33.5-1.1",
        "systemctl restart 1.33.5-1.1 1.33.5-1.1",
    ]
