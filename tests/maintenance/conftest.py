from contextlib import closing
from datetime import timedelta

import pytest
import yaml

from tests.support.maintenance import config_text
from tests.support.memory import Memory
from tests.support.nights import EXAMPLES, MASTER, ZONE, add_due
from tests.support.receiver import Receiver


@pytest.fixture
def world(tmp_path):
    """Takes a maintenance file, or the arguments of `config_text`, and the `maintenance` settings."""

    def build(file=None, *arguments, max_not_ready=None, conditions=False, settings=None, on=(), **instances):
        text = file if isinstance(file, str | None) else config_text(file, *arguments, **instances)
        (tmp_path / "m.yaml").write_text(text or "")
        block = {
            "file": text and "m.yaml",
            "maxNotReady": max_not_ready and f"{max_not_ready}%",
            "conditions": conditions,
        }
        others = {name: {"enabled": name in on} for name in ("masters", "machines", "nodeConfig")}
        (tmp_path / "s.yaml").write_text(yaml.safe_dump(others | {"maintenance": block | (settings or {})}))
        return Memory(tmp_path / "s.yaml")

    return build


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture
def nightly(world):
    return world((EXAMPLES / "nightly-reboots.yaml").read_text())


@pytest.fixture
def patch_night(world, monkeypatch):
    """The example without Prometheus, as its first lines describe. It begins just before the window opens."""
    for variable in ("PROMETHEUS_URL", "SLACK_HOOK"):
        monkeypatch.setenv(variable, "http://127.0.0.1")
    text = (
        (EXAMPLES / "patch-night.yaml").read_text().replace(" && no_alerts", "").replace(" || !no_alerts", "")
    )
    night = world(text, settings={"defaultProfiles": ["reboots", "requests"]})
    night.now += timedelta(hours=9, minutes=50)
    add_due(night, {f"master-{zone}": {ZONE: zone, MASTER: ""} for zone in "abc"})
    add_due(night, {f"worker-{zone}{number}": {ZONE: zone} for zone in "abc" for number in "12"})
    add_due(night, {"canary": {ZONE: "a", "example.com/canary": "true"}})
    return night
