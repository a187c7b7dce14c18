"""Whether a reboot is required. The tools' words are from their sources."""

import shlex

import pytest

from queueworker.agent.components import Components
from queueworker.agent.host import Host
from queueworker.agent.shell import Shell, script

pytestmark = pytest.mark.server

YES, NO, CANNOT_TELL = 0, 1, 2
DEBIAN, UBUNTU = "ID=debian", "ID=ubuntu\nID_LIKE=debian"
ROCKY, SLES = 'ID="rocky"\nID_LIKE="rhel centos fedora"', 'ID="sles"\nID_LIKE="suse"'
FLATCAR = "ID=flatcar\nID_LIKE=coreos"
RUNNING = "boot/vmlinuz-6.1.0-9-amd64"
UNAME = "[ $1 = -r ] && echo 6.1.0-9-amd64 || echo '#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)'"
REQUIRED = "echo Reboot is required to fully utilize these updates.; exit 1"


def look(folder, sentinel, command):
    return Host(Shell(), {}, sentinel, command, folder, Components(Shell(), folder, {})).look()


@pytest.mark.parametrize(
    ("system", "files", "programs", "answer"),
    [
        ("ID=unheard-of", ["var/run/reboot-required"], {}, YES),
        ("ID=unheard-of", [], {}, CANNOT_TELL),
        (UBUNTU, ["usr/share/update-notifier/notify-reboot-required"], {}, NO),
        (DEBIAN, ["etc/kernel/postinst.d/unattended-upgrades"], {}, NO),
        (DEBIAN, [], {}, CANNOT_TELL),
        (DEBIAN, [RUNNING, "boot/vmlinuz-6.1.0-8-amd64"], {"dpkg-query": "echo 6.1.27-1"}, NO),
        (DEBIAN, [RUNNING, "boot/vmlinuz-6.1.0-10-amd64"], {}, YES),
        (DEBIAN, [RUNNING], {"dpkg-query": "echo 6.1.27-2"}, YES),
        (SLES, ["run/reboot-needed"], {}, YES),
        ("ID=opensuse-leap", [], {}, NO),
        (ROCKY, [], {"needs-restarting": REQUIRED}, YES),
        ("ID=fedora", [], {"dnf": REQUIRED}, YES),
        (ROCKY, [], {"needs-restarting": "echo Reboot should not be necessary."}, NO),
        (ROCKY, [], {"needs-restarting": "echo Error: rpmdb open failed; exit 1"}, CANNOT_TELL),
        (ROCKY, [], {"dnf": "echo No such command: needs-restarting; exit 1"}, CANNOT_TELL),
        (FLATCAR, [], {"update_engine_client": "echo CURRENT_OP=UPDATE_STATUS_UPDATED_NEED_REBOOT"}, YES),
        (FLATCAR, [], {"update_engine_client": "echo CURRENT_OP=UPDATE_STATUS_DOWNLOADING"}, NO),
        (FLATCAR, [], {"update_engine_client": "exit 1"}, CANNOT_TELL),
    ],
)
def test_each_system_is_asked_in_its_own_way(tmp_path, system, files, programs, answer):
    programs = {"uname": UNAME, "dpkg-query": "exit 1"} | programs
    contents = dict.fromkeys(files, "") | {"etc/os-release": system}
    for name, text in (
        contents | {f"bin/{name}": f"#!/bin/sh\n{text}" for name, text in programs.items()}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    root = shlex.quote(str(tmp_path))
    ending = Shell().run(f"PATH={root}/bin:$PATH; set -- {root}\n{script('reboot-required.sh')}", 30)
    assert (ending.code, bool(ending.output)) == (answer, answer == CANNOT_TELL)


@pytest.mark.parametrize(
    ("command", "required", "problem"),
    [
        ("true", True, None),
        ("false", False, None),
        ("exit 139", None, "the sentinel command exited with 139"),
        ("echo {0} no database; exit 2", None, "the sentinel command exited with 2: {0} no database"),
        ("kill -SEGV $$", None, "the sentinel command was stopped before it ended"),
    ],
)
def test_a_sentinel_command_answers_only_with_0_or_1(tmp_path, command, required, problem):
    facts = look(tmp_path, None, command)
    assert (facts.get("rebootRequired"), facts["problem"]) == (required, problem)


def test_a_sentinel_that_cannot_be_looked_at_is_a_problem(tmp_path):
    (tmp_path / "loop").symlink_to("loop")  # Permissions would not stop root.
    assert "cannot look at" in look(tmp_path, tmp_path / "loop/sentinel", None)["problem"]
