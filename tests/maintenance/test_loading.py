import json
import shutil
from pathlib import Path

import pytest

from queueworker.syncs.maintenance.file.disk import ConfigFile
from queueworker.syncs.maintenance.file.loader import load
from queueworker.syncs.maintenance.settings import Settings
from tests.support.maintenance import config_text, cycle, go, state_of, use
from tests.support.names import REQUIRED
from tests.support.rig import real_data, until

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"

BROKEN = """\
intervals: {requeue: 1w, notify: 5h}
instances:
  check:
  - {type: hasLable, name: a, config: {key: x}}
  - {type: wait, name: b, config: {duration: 30}}
  - {type: checkHypervisor, name: c, config: {}}
  - {type: maxMaintenance, name: d, config: {max: 0, groupby: zone}}
  notify:
  - type: slack
    name: e
    config: {hook: "${NO_SUCH_VARIABLE}", channel: c, message: "{{ .Nope }}"}
profiles:
- name: p
  operational:
    enter: nothing
    transitions:
    - {check: a && bb, next: maintenance}
    - {next: operational}
"""


def test_every_problem_is_reported_with_its_line():
    loaded = load(BROKEN.encode(), "f")
    expected = [
        (1, "error", "1h30m or 3d"),
        (4, "error", 'did you mean "hasLabel"'),
        (5, "error", "not a duration"),
        (6, "error", "checkHypervisor is specific to SAP"),
        (7, "error", 'did you mean "groupBy"'),
        (7, "error", "not a limit"),
        (9, "error", "schedule.type: required"),
        (11, "error", "NO_SUCH_VARIABLE is not set"),
        (11, "error", "no field .Nope"),
        (15, "error", 'no trigger instance is named "nothing"'),
        (17, "error", 'no check instance is named "bb"'),
        (17, "error", 'unknown state "maintenance"'),
        (18, "error", "check: required"),
    ]
    assert loaded.config is None
    for finding, (line, level, text) in zip(loaded.findings, expected, strict=True):
        assert (finding.line, finding.level) == (line, level)
        assert text in finding.text


def test_values_are_read_as_people_write_them(monkeypatch):
    monkeypatch.setenv("LIMIT", "9")
    monkeypatch.setenv("DAYS", "mon, TUESDAY")
    text = """\
LIMIT: 3
intervals: {requeue: 90}
instances:
  check:
  - {type: timeWindow, name: w, config: {start: 10:30, end: 9:05, weekdays: "${DAYS}", exclude: May 1}}
  - {type: condition, name: c, config: {type: Ready, status: True}}
  - {type: hasLabel, name: l, config: &label {key: k, value: 1.10}}
  - {type: hasAnnotation, name: a, config: {<<: *label, value: True}}
  - {type: maxMaintenance, name: m, config: {max: "${LIMIT}", groupBy: zone}}
  - {type: affinity, name: f}
"""
    loaded = load(text.replace("\n", "\r\n").encode("utf-8-sig"), "f")
    checks = loaded.config.checks
    assert loaded.findings == []
    assert (loaded.config.requeue, str(checks["w"].start), checks["w"].weekdays) == (90, "10:30:00", (0, 1))
    assert (checks["c"].status, checks["l"].value, checks["a"].value) == ("True", "1.10", "true")
    assert (checks["m"].max, checks["m"].group_by) == ("3", ("zone",))


@pytest.mark.parametrize("check", ["!due", "!due && done"])
def test_an_unquoted_negation_is_explained(check):
    [finding] = load(
        f"profiles:\n- operational:\n    transitions:\n    - check: {check}\n".encode(), "f"
    ).findings
    assert (finding.line, "in quotes" in finding.text) == (4, True)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_our_examples_load_without_a_warning(path, monkeypatch):
    monkeypatch.setenv("SLACK_HOOK", "https://hooks.example/x")
    monkeypatch.setenv("PROMETHEUS_URL", "http://prometheus")
    assert load(path.read_bytes(), "f").findings == []


def test_upstreams_own_files(monkeypatch):
    assert (
        "flatcar" in load(real_data("samples/docs-flatcar-approval.yaml").read_bytes(), "f").config.profiles
    )
    monkeypatch.setenv("TRUE", "true")
    text = real_data("samples/e2e-flatcar.yaml").read_text()
    [error] = [finding for finding in load(text.encode(), "f").findings if finding.level == "error"]
    assert "kubernikusCount" in error.text
    lines = text.replace(" && check_kubernikus", "").splitlines()
    del lines[error.line - 1 : error.line + 3]
    assert load("\n".join(lines).encode(), "f").config.checks["reboot_needed"].value == "true"


def test_a_file_reloads_through_a_symlink_swap_and_survives_a_bad_edit(tmp_path):
    def publish(name, text):
        (tmp_path / name).write_text(text)
        (tmp_path / "next").symlink_to(name)
        (tmp_path / "next").replace(tmp_path / "m.yaml")

    publish("1", config_text({"old": {}}))
    file = ConfigFile(Settings(file=tmp_path / "m.yaml"), "queueworker")

    def after_a_look():
        file.reload()
        return list(file.config.profiles)[-1]

    assert after_a_look() == "old"
    publish("2", "intervals: [")
    assert [after_a_look(), after_a_look()] == ["old", "old"]
    assert "m.yaml:1: not valid YAML" in file.in_force().rejected
    publish("3", config_text({"new": {}}))
    assert [after_a_look(), after_a_look()] == ["old", "new"]
    assert file.in_force().rejected is None


@pytest.mark.parametrize("example", ["manual-approval.yaml", "patch-night.yaml"])
def test_a_missing_variable_draws_no_warning_about_its_value(example, monkeypatch):
    for name in ("SLACK_HOOK", "PROMETHEUS_URL"):
        monkeypatch.delenv(name, raising=False)
    findings = load((EXAMPLES / example).read_bytes(), example).findings
    assert {(each.level, "is not set" in each.text) for each in findings} == {("error", True)}


def with_kernel_plugin(tmp_path):
    shutil.copy(EXAMPLES / "kernel_plugin.py", tmp_path)
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info" / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    entry_point = "[queueworker.checks]\nkernelIsNot = kernel_plugin:KernelIsNot\n"
    (tmp_path / "plugin-1.dist-info" / "entry_points.txt").write_text(entry_point)
    return tmp_path


def test_validate_checks_the_settings_their_file_and_a_plugin(rig, tmp_path):
    with_kernel_plugin(tmp_path)
    checks = {"outdated": ("kernelIsNot", {"wantedVersion": "6.12.4"})}
    (tmp_path / "m.yaml").write_text(config_text({"default": cycle("outdated")}, checks))
    rig.configure(maintenance={"file": "m.yaml"})
    assert 'unknown check type "kernelIsNot"' in rig.cli("validate", code=2)

    rig.env["PYTHONPATH"] = str(tmp_path)
    assert json.loads(rig.cli("validate", "-o", "json", env={"KUBECONFIG": "", "REDIS_URL": ""}))["valid"]
    for name, kernel in (("old", "6.1.0"), ("new", "6.12.4")):
        rig.fleet.add_node(name, {"due": ""}, status={"nodeInfo": {"kernelVersion": kernel}})
    rig.start()
    rig.settle()
    states = [
        rig.fleet.node(name)["metadata"]["labels"]["cloud.sap/maintenance-state"] for name in ("old", "new")
    ]
    assert states == ["in-maintenance", "maintenance-required"]
    rig.fleet.edit("new", {"status": {"nodeInfo": {"kernelVersion": "6.1.0"}}}, subresource="status")
    until(lambda: state_of(rig.fleet.node("new")) == "in-maintenance")


ROOM = {"room": ("maxMaintenance", {"max": 1})}
LOCK = {"locked": ("anyLabel", {"key": "lock"})}


@pytest.mark.parametrize(
    ("profile", "checks", "warning"),
    [
        (cycle("due || room"), ROOM, "can win while room has no room"),
        (cycle(), ROOM, "no transition into in-maintenance checks room"),
        (cycle("room", "cordon"), ROOM, "leaves it cordoned"),
        (cycle("!locked", on_leave="take"), LOCK, "locked is no lock here"),
        (cycle("!locked"), LOCK, "locked does not count the nodes that enter here"),
        ({"operational": {"transitions": [go("due", "operational", "take")]}}, {}, "its triggers never run"),
        (
            {"operational": {"transitions": [go("due", REQUIRED, "drain")]}},
            {},
            "drains a node that is not in",
        ),
    ],
)
def test_a_file_that_would_not_keep_its_budgets_warns(profile, checks, warning):
    text = config_text({"p": profile}, checks, {"take": ("alterLabel", {"key": "lock"})})
    assert warning in str(load(text.encode(), "f").findings)


def test_a_profile_that_no_label_can_name_warns():
    text = config_text({name: {} for name in ("night_1.x-y", "night shift", "a--b", "zoë")})
    assert [finding.text.split('"')[1] for finding in load(text.encode(), "f").findings] == [
        "night shift",
        "a--b",
        "zoë",
    ]


def test_warnings_fail_a_strict_validation_and_show_in_status(rig):
    use(
        rig,
        config_text(
            {"default": cycle("room")}, {"room": ("maxMaintenance", {"max": 1, "profile": "defualt"})}
        ),
    )
    assert "Valid" in rig.cli("validate")
    rig.cli("validate", "--strict", code=2)
    rig.start("work")
    assert 'did you mean "default"?' in rig.cli("status")
