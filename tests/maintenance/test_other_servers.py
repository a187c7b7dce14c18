"""What a file may say, held against what Prometheus and the API server accept."""

import json
import shutil
from base64 import b64encode
from itertools import product

import pytest
import requests
import yaml

from queueworker.kube.failures import KubeError
from queueworker.kube.patches import merged
from queueworker.sandbox.processes import free_port, running, wait_until_up
from queueworker.syncs.maintenance.file.loader import load
from tests.support.maintenance import config_text, cycle, data, state_of, use
from tests.support.names import IN_MAINTENANCE, PROFILE_LABEL, REQUIRED
from tests.support.probes import Listener
from tests.support.rig import until

PASSWORD = "s3cret-pass"
BCRYPT = "$2b$04$nab34gb534QMi5PwTYzfmuxkvM8tcurz2t0X4i7eaX.CSNasLq27."
TOKEN = b64encode(f"reader:{PASSWORD}".encode()).decode()


@pytest.fixture
def prometheus(tmp_path):
    """It wants an Authorization header. The only scheme that it can check by itself is Basic."""
    address, log = f"127.0.0.1:{free_port()}", tmp_path / "prometheus.log"
    (tmp_path / "web.yaml").write_text(yaml.safe_dump({"basic_auth_users": {"reader": BCRYPT}}))
    (tmp_path / "empty.yaml").touch()
    argv = ["prometheus", f"--web.listen-address={address}", f"--storage.tsdb.path={tmp_path}/tsdb"]
    argv += [f"--config.file={tmp_path}/empty.yaml", f"--web.config.file={tmp_path}/web.yaml"]

    def ready():
        requests.get(f"http://{address}/-/ready", auth=("reader", PASSWORD), timeout=5).raise_for_status()

    with running(argv, log) as process:
        wait_until_up(process, log, ready, requests.RequestException)
        yield f"http://{address}"


@pytest.mark.skipif(not shutil.which("prometheus"), reason="prometheus is not on PATH")
@pytest.mark.server
def test_each_answer_of_a_real_prometheus(world, prometheus, monkeypatch):
    monkeypatch.setenv("TOKEN", f"{TOKEN}\n")
    cases = [
        ({"query": "vector(2)"}, 2),
        ({"query": "vector(2)", "headers": {}}, "answered 401"),
        ({"query": "1 + 2"}, 3),
        ({"query": "count(ALERTS)"}, "set ifEmpty"),
        ({"query": "count(ALERTS)", "ifEmpty": 0}, 0),
        ({"query": "vector(2)", "ifEmpty": 0}, 2),
        ({"query": "count(", "ifEmpty": 0}, "answered 400"),
        ({"query": "ALERTS[1m]", "ifEmpty": 0}, "gave a range"),
        ({"query": '"1"'}, "gave a string"),
        ({"query": 'vector(1) or label_replace(vector(1), "a", "b", "", "")'}, "gave 2"),
    ]
    common = {"url": prometheus, "expr": "value < 3", "headers": {"Authorization": "Basic ${TOKEN}"}}
    checks = {f"c{n}": ("prometheusInstant", common | config) for n, (config, _) in enumerate(cases)}
    built = world({"default": cycle(" && ".join(checks))}, checks)
    built.add("n", annotations=data(default=[REQUIRED]))
    found = built.plan().report.details["profiles"][0]["applied"]["transitions"][0]["chain"]["info"]
    for name, (_, expected) in zip(checks, cases, strict=True):
        if isinstance(expected, str):
            assert expected in found[name]["info"]["error"]
        else:
            assert (found[name]["info"]["value"], found[name]["passed"]) == (expected, expected < 3)


def test_a_call_that_cannot_work_fails_only_its_profile_and_shows_no_secret(rig, receiver):
    secret = rig.env["TOKEN"] = "t0p-s3cret"
    bearer = {"Authorization": "Bearer ${TOKEN}"}
    query = {"url": receiver.url, "query": "up", "expr": "value < 1", "headers": bearer, "ifEmpty": 0}
    empty = {"data": {"resultType": "vector", "result": []}}
    replies = {
        "echo": (403, f"{secret} has expired"),
        "partial": (200, empty | {"warnings": [f"a store refused {secret}"]}),
        "moved": (302, "", {"Location": "/api/v1/query"}),
    }
    receiver.reply = lambda path: replies.get(path.split("/")[1], (200, empty))
    checks = {name: query | {"url": f"{receiver.url}/{name}"} for name in replies}
    doomed = {"bare": {"url": receiver.url}, "pasted": query | {"headers": {"X-Key": "“${TOKEN}”"}}}
    use(rig, config_text({}, {name: ("prometheusInstant", config) for name, config in doomed.items()}))
    refusal = rig.cli("validate", code=2)
    assert all(text in refusal for text in ("bare: it has no query and no expr", "pasted: the header X-Key"))
    mail = {"address": "localhost", "from": "a@b", "to": "c@d", "subject": "s", "message": "m"}
    profiles = {name: cycle(f"{name} || !{name}") for name in checks} | {
        "mailed": cycle(),
        "good": cycle("good"),
    }
    profiles["mailed"][REQUIRED]["notify"] = "portless"
    instances = {name: ("prometheusInstant", config) for name, config in (checks | {"good": query}).items()}
    use(rig, config_text(profiles, instances, notify={"portless": ("mail", mail, {"type": "periodic"})}))
    rig.fleet.add_node("n", {"due": "", PROFILE_LABEL: "--".join(profiles)})
    watcher, worker = Listener(), Listener()
    rig.spawn("watch", "--listen", watcher.address)
    rig.spawn("work", "--listen", worker.address)
    rig.start("write")
    until(lambda: state_of(rig.fleet.node("n"), "good") == IN_MAINTENANCE)
    assert {state_of(rig.fleet.node("n"), name) for name in (*checks, "mailed")} == {REQUIRED}
    assert {headers["Authorization"] for _, headers, _ in receiver.requests} == {f"Bearer {secret}"}

    # One failure that lasts is counted again and again.
    until(lambda: (watcher.value("maintenance_controller_transition_failure_count", profile="echo") or 0) > 2)
    assert worker.value("controller_runtime_reconcile_errors_total", controller="maintenance") > 2

    said = [rig.cli("validate"), rig.cli("status")]
    assert all("portless: address is not HOST:PORT" in output for output in said)
    said += [
        refusal,
        rig.cli("explain", "n"),
        str(rig.events()),
        *(each.log.read_text() for each in rig.processes),
    ]
    rig.redis.config_set("rdbcompression", "no")
    said += [str(rig.context.rq_redis.dump(key)) for key in rig.redis.scan_iter()]
    assert "*** has expired" in str(said)
    assert secret not in str(said)


def test_a_trigger_loads_exactly_if_the_api_server_takes_its_edit(rig):
    def answer_to(edit):
        try:
            rig.kube.request("POST", "/api/v1/nodes?dryRun=All", merged({"metadata": {"name": "n"}}, edit))
        except KubeError as error:
            return error.status
        return 200

    edits = {
        "alterLabel": lambda key, value: {"metadata": {"labels": {key: value}}},
        "alterAnnotation": lambda key, value: {"metadata": {"annotations": {key: value}}},
        "alterFinalizer": lambda key, value: {"metadata": {"finalizers": [key]}},
        "alterTaint": lambda key, value: {
            "spec": {"taints": [{"key": key, "value": value, "effect": "NoSchedule"}]}
        },
    }
    keys = [
        "maintenance",
        "orphan",
        "a.b/Name",
        "A.b/c",
        "a..b/c",
        "a-.b/c",
        "a.-b/c",
        "a_b/c",
        "a/b/c",
        "/a",
        "a/",
    ]
    keys += ["é", "a b", "a\n", *("a" * n for n in (63, 64)), *("a" * n + "/b" for n in (253, 254))]
    values = ["a b", "é", "-a", "a\n", "a" * 63, "a" * 64, "a" * ((256 << 10) - 3), "é" * (128 << 10)]
    pairs = [*((key, "") for key in keys), *(("a/b", value) for value in values)]
    disagreements = []
    for (kind, edit), (key, value) in product(edits.items(), pairs):
        if value and kind == "alterFinalizer":
            continue
        text = config_text(
            {},
            triggers={"it": (kind, {"key": key} | ({"value": "VALUE"} if kind != "alterFinalizer" else {}))},
        )
        loads = load(text.replace("VALUE", json.dumps(value, ensure_ascii=False)).encode(), "f").config
        if (200 if loads else 422) != answer_to(edit(key, value)):
            disagreements.append((kind, key, value[:70]))
    assert disagreements == []
    removal = ("alterFinalizer", {"key": "maintenance", "remove": True})
    assert load(config_text({}, triggers={"it": removal}).encode(), "f").config
