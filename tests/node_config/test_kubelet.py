import json
import mmap
import re

import pytest

from queueworker.kubelet_config.kubelet import DEFAULT, FIELDS, inspect
from queueworker.sandbox.programs import program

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
        (DEFAULT + "imageGCHighThresholdPercent: 0", "validate", "from 1 to 100"),
        (DEFAULT + "shutdownGracePeriod: 10ms", "validate", "1s or more"),
        (DEFAULT + "shutdownGracePeriod: x\nshutdownGracePeriodCriticalPods: 5s", "validate", "1s or more"),
        (DEFAULT + "shutdownGracePeriod: 5s\nshutdownGracePeriodByPodPriority: [{}]", "validate", "combined"),
    ],
    ids=range(13),
)
def test_invalid(text, stage, problem):
    assert inspect(text).failed_to == stage
    assert problem in inspect(text).errors[0]


@pytest.mark.parametrize(
    ("field", "other", "clashing", "fitting"),
    [
        ("imageGCHighThresholdPercent: 75", "imageGCLowThresholdPercent", "75", "74"),
        ("imageGCLowThresholdPercent: 90", "imageGCHighThresholdPercent", "90", "91"),
        ("imageMaximumGCAge: 1m", "imageMinimumGCAge", "60s", "59s"),
        ("shutdownGracePeriodCriticalPods: 1m", "shutdownGracePeriod", "59s", "60s"),
        ("maxParallelImagePulls: 2", "serializeImagePulls", "true", "false"),
    ],
)
def test_a_pair_is_refused_only_if_both_of_it_are_given(field, other, clashing, fitting):
    alone = inspect(DEFAULT + field)
    assert alone.failed_to is None
    assert f"set {other} too" in alone.warnings[0]
    assert f"{other} ({clashing})" in inspect(f"{DEFAULT}{field}\n{other}: {clashing}").errors[0]
    assert inspect(f"{DEFAULT}{field}\n{other}: {fitting}") == inspect(DEFAULT)


def test_an_unknown_field_only_warns():
    found = inspect(DEFAULT + "maxPod: 5")
    assert (found.failed_to, found.warnings) == (None, ('unknown field maxPod (did you mean "maxPods"?)',))


def test_a_field_name_that_is_not_text_is_made_printable():
    assert inspect(json.dumps(AS_JSON | {"\ud800": 1})).warnings == (r"unknown field \ud800",)


@pytest.mark.server
def test_the_real_kubelet_knows_every_field_that_we_do():
    with program("kubelet").open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as binary:
        tags = set(re.findall(rb'json:"(\w+)', binary))
    assert [name for name in FIELDS if name.encode() not in tags] == []
