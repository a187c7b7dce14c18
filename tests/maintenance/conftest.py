from contextlib import closing

import pytest
import yaml

from tests.support.maintenance import config_text
from tests.support.memory import Memory
from tests.support.receiver import Receiver


@pytest.fixture
def world(tmp_path):
    """Takes a maintenance file, or the arguments of `config_text`, and the `maintenance` settings."""

    def build(file, *arguments, max_not_ready=None, conditions=False, settings=None, **instances):
        text = file if isinstance(file, str) else config_text(file, *arguments, **instances)
        (tmp_path / "m.yaml").write_text(text)
        block = {
            "file": "m.yaml",
            "maxNotReady": max_not_ready and f"{max_not_ready}%",
            "conditions": conditions,
        }
        others = {name: {"enabled": False} for name in ("masters", "machines", "nodeConfig")}
        (tmp_path / "s.yaml").write_text(yaml.safe_dump(others | {"maintenance": block | (settings or {})}))
        return Memory(tmp_path / "s.yaml")

    return build


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver
