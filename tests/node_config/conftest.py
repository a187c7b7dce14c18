import pytest

from queueworker.kube.objects import condition_of


@pytest.fixture
def published(rig):
    def read(node="n"):
        rig.settle()
        found = condition_of(rig.fleet.node(node), "ConfigOK")
        return found and (found["status"], found["message"], found["reason"])

    return read
