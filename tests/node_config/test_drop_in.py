"""The drop-in from the docs, laid over a unit like kubeadm's by systemd's parser. Nothing is started."""

import os
import re
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from queueworker.kubelet_config.kubelet import DEFAULT
from queueworker.sandbox.processes import QUEUEWORKER

DOCS = Path(__file__).parents[2] / "docs/reference/node-config.md"
UNITS = "usr/lib/systemd/system"


def packaged_files(overrides, extra_args):
    """What matters of a node on which the packages were installed, and `kubeadm join` has run."""
    variables = [f"$KUBELET_{name}_ARGS" for name in ("KUBECONFIG", "CONFIG", "KUBEADM", "EXTRA")]
    kubeadm = [
        "[Service]",
        "Environment=KUBELET_KUBECONFIG_ARGS=--kubeconfig=/etc/kubernetes/kubelet.conf",
        "Environment=KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml",
        *(f"EnvironmentFile=-{file}" for file in ("/var/lib/kubelet/kubeadm-flags.env", overrides)),
        "ExecStart=",
        f"ExecStart=/bin/true {' '.join(variables)}",
    ]
    return {
        f"/{UNITS}/kubelet.service": "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/true",
        f"/{UNITS}/kubelet.service.d/10-kubeadm.conf": "\n".join(kubeadm),
        "/var/lib/kubelet/kubeadm-flags.env": 'KUBELET_KUBEADM_ARGS="--node-labels=a=b"',
        overrides: f"KUBELET_EXTRA_ARGS={extra_args}",
    }


def read_unit(root):
    """Give the commands that run before the kubelet, and the kubelet's flags."""
    path = f"{root}/etc/systemd/system:{root}/{UNITS}"
    verify = ["systemd-analyze", "verify", "--man=no", "kubelet.service"]
    env = {"PATH": os.environ["PATH"], "SYSTEMD_UNIT_PATH": path}
    checked = subprocess.run(verify, env=env, capture_output=True, text=True, check=True)
    assert str(root) not in checked.stderr  # Each complaint names its file.
    dump = subprocess.run(
        verify, env=env | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True
    ).stdout

    def values(name, text=dump):
        return re.findall(rf"^\s*{name}: (.*)", text, re.MULTILINE)

    # systemd.exec(5): the files win over Environment=, wherever either is written.
    assignments = values("Environment")
    for file in values("EnvironmentFile"):
        assignments += shlex.split(Path(file.removeprefix("-")).read_text())
    variables = dict(assignment.split("=", 1) for assignment in assignments)
    *before, kubelet = map(shlex.split, values("Command Line"))
    return before, [flag for word in kubelet[1:] for flag in variables[word.lstrip("\\$")].split()]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not on PATH")
def test_the_kubelet_is_pointed_at_the_assigned_config_and_keeps_its_other_flags(rig, tmp_path):
    node, config = socket.gethostname().lower(), f"{DEFAULT}maxPods: 7\n"
    rig.fleet.add_node(node)
    rig.fleet.add_config("new", config)
    rig.start()
    rig.cli("config", "assign", "queueworker/new", node)
    rig.settle()
    [(name, drop_in)] = re.findall(r"```ini\n# (\S+)\n(.*?)```", DOCS.read_text(), re.DOTALL)
    drop_in = drop_in.replace("/usr/local/bin/queueworker", shlex.join(map(str, QUEUEWORKER)))

    for package, overrides, extra in (
        ("deb", "/etc/default/kubelet", ""),
        ("rpm", "/etc/sysconfig/kubelet", "-v=2"),
    ):
        root = tmp_path / package
        for path, text in (packaged_files(overrides, extra) | {name: drop_in}).items():
            file = root / path.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(re.sub(r"(?<![\w/])(?=/(etc|var)/)", str(root), text) + "\n")
        (root / "etc/kubernetes").mkdir()
        shutil.copy(rig.cluster.kubeconfig, root / "etc/kubernetes/kubelet.conf")

        before, flags = read_unit(root)
        for command in before:
            subprocess.run(command, env={"HOME": str(root)}, check=True)
        assert flags == [
            f"--kubeconfig={root}/etc/kubernetes/kubelet.conf",
            f"--config={root}/var/lib/kubelet/config.yaml",
            f"--config-dir={root}/etc/kubernetes/kubelet.conf.d",
            "--node-labels=a=b",
            *extra.split(),
        ]
        assert [file.read_text() for file in Path(flags[2].partition("=")[2]).glob("*.conf")] == [config]
    assert rig.json("config", "fetch", node.upper(), "--file", tmp_path / "upper.conf")["node"] == node
