import json
import mmap
import re

import pytest

from queueworker.sandbox.programs import program
from queueworker.syncs.node_config.kubelet import DEFAULT, FIELDS, inspect

AS_JSON = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "maxPods": 5}


@pytest.mark.parametrize(
    "text",
    [
        DEFAULT + "maxPods: 5\nsyncFrequency: 0s\nevictionHard: {memory.available: 5%}\nlogging: {}\nport:\n",
        "\ufeff" + DEFAULT.replace("\n", "\r\n"),
        json.dumps(AS_JSON, indent="\t"),
    ],
)
def test_valid(text):
    found = inspect(text)
    assert (found.failed_to, found.warnings) == (None, ())


@pytest.mark.parametrize(
    ("text", "stage", "problem"),
    [
        ("", "parse", "missing or empty"),
        ("a: [", "parse", "not valid YAML"),
        ("[" * 100_000, "parse", "nested deeper"),
        ("kind: Pod", "validate", "apiVersion must be"),
        (DEFAULT + 'maxPods: "5"', "validate", "maxPods must be a whole number"),
        (DEFAULT + "port: 70000", "validate", "port must be a whole number from 0 to 65535"),
        (DEFAULT + "syncFrequency: 60", "validate", "a duration"),
        (DEFAULT + "cgroupDriver: [systemd]", "validate", "one of cgroupfs, systemd"),
        (DEFAULT + "kubeReserved: {cpu: 1}", "validate", "quoted text"),
        (DEFAULT + "imageGCHighThresholdPercent: 70", "validate", "(80) must be less than"),
    ],
    ids=range(10),
)
def test_invalid(text, stage, problem):
    assert inspect(text).failed_to == stage
    assert problem in inspect(text).errors[0]


def test_an_unknown_field_only_warns():
    found = inspect(DEFAULT + "maxPod: 5")
    assert (found.failed_to, found.warnings) == (None, ('unknown field maxPod (did you mean "maxPods"?)',))


def test_a_field_name_that_is_not_text_is_made_printable():
    assert inspect(json.dumps(AS_JSON | {"\ud800": 1})).warnings == ("unknown field ?",)


def test_the_real_kubelet_knows_every_field_that_we_do():
    with program("kubelet").open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as binary:
        tags = set(re.findall(rb'json:"(\w+)', binary))
    assert [name for name in FIELDS if name.encode() not in tags] == []
