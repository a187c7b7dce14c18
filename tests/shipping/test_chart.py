import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from base64 import b64decode
from pathlib import Path

import pytest
import yaml

from queueworker import registry
from queueworker.sandbox.processes import QUEUEWORKER
from queueworker.sandbox.programs import program
from queueworker.syncs.machines.apis import APIS
from tests.support.maintenance import config_text, cycle

ROOT = Path(__file__).parents[2]
MONITORING = {"serviceMonitor": True, "rules": True, "grafanaDashboard": True, "labels": {"release": "p"}}


def allowed(objects, role):
    return {
        (verb, resource)
        for (kind, _, name), obj in objects.items()
        if kind in ("Role", "ClusterRole") and name.endswith(role)
        for rule in obj["rules"]
        for verb in rule["verbs"]
        for resource in rule["resources"]
    }


def pods_of(objects):
    return {
        name.removeprefix("queueworker-"): obj["spec"]["template"]
        for (kind, _, name), obj in objects.items()
        if kind in ("Deployment", "DaemonSet")
    }


def test_lint(helm):
    assert "0 chart(s) failed" in helm("lint", "--strict", "CHART", values={"monitoring": MONITORING})


def test_the_schema_knows_every_setting():
    def keys(properties):
        return {
            name: keys(inner["properties"]) if "properties" in inner else None
            for name, inner in properties.items()
        }

    def blank(values):
        return {name: blank(value) if isinstance(value, dict) else None for name, value in values.items()}

    wanted = blank(registry.load(None)[0].model_dump(by_alias=True))
    del (
        wanted["namespace"],
        wanted["maintenance"]["file"],
        wanted["maintenance"]["agents"],
        wanted["nodeConfig"]["init"],
    )
    wanted["syncs"] = None  # Its keys are the plugins' own.
    assert (
        keys(json.loads((ROOT / "helm/values.schema.json").read_text())["properties"])["settings"] == wanted
    )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {}}, "set image.repository"),
        ({"worker": {"replica": 3}}, "replica"),
        ({"settings": {"writer": {"inflight": 2}}}, "inflight"),
        ({"maintenance": "a: ["}, "queueworker validate"),
        ({"worker": {"autoscaling": {"by": "keda"}}}, "prometheusUrl"),
        ({"maintenance": {"instances": {"check": [{"config": {"value": 1.3}}]}}}, "check.0.config.value"),
        ({"redis": {"bundled": {"podLabel": {}}}}, "podLabel"),
    ],
)
def test_mistakes_are_refused(helm, values, message):
    assert message in helm("template", "CHART", values=values, fails=True)


@pytest.mark.parametrize(
    "redis",
    [{"bundled": {}}, {"existingSecret": "r"}, {"bundled": {"existingSecret": "r"}}, {"url": "redis://r"}],
)
def test_the_chart_renders_the_same_twice(render, redis):
    values = {"redis": redis, "dashboard": {"enabled": True}, "monitoring": MONITORING}
    objects = render(**values)
    assert objects == render(**values)
    assert (("Deployment", "queueworker", "queueworker-redis") in objects) == ("bundled" in redis)


def test_permissions_follow_the_features(render):
    off = {name: {"enabled": False} for name in ("masters", "machines", "nodeConfig")}
    assert {verb for verb, _ in allowed(render(), "viewer")} == {"get", "list", "watch"}
    assert {
        resource for _, resource in allowed(render(), "worker") - allowed(render(settings=off), "worker")
    } == {"controlplanes", "controlplanes/status", "machines", "machines/status", "configmaps"}
    assert {each for each in allowed(render(settings=off), "worker") if each[0] not in ("get", "list")} == {
        *((verb, "configmaps") for verb in ("create", "update", "delete")),
        *((verb, "nodeagents") for verb in ("patch", "delete")),
        *(("create", resource) for resource in ("events", "pods/eviction")),
        *(("patch", f"maintenance{kind}/status") for kind in ("requests", "policies")),
    }
    example = (ROOT / "docs/examples/rolling-reboots.yaml").read_text()
    draining = allowed(render(maintenance=example), "worker")
    assert ("create", "pods/eviction") in draining
    assert ("delete", "pods") not in draining
    dry = render(maintenance=example, settings={"dryRun": True})
    assert {verb for role in ("watcher", "worker", "writer") for verb, _ in allowed(dry, role)} == {
        "get",
        "list",
        "watch",
    }


def test_each_alert_points_into_the_runbook(render):
    rules = render(monitoring=MONITORING)["PrometheusRule", "queueworker", "queueworker-rules"]
    headings = re.findall(r"^## (.*)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    anchors = [
        rule["annotations"]["runbook_url"].partition("#")[2] for rule in rules["spec"]["groups"][0]["rules"]
    ]
    assert {heading.lower().replace(" ", "-") for heading in headings} >= set(anchors) != set()
    assert rules["metadata"]["labels"]["release"] == "p"


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
def test_promtool_accepts_the_rules_and_the_panels(render, tmp_path):
    objects = render(monitoring=MONITORING)
    spec = objects["PrometheusRule", "queueworker", "queueworker-rules"]["spec"]
    panels = json.loads(
        objects["ConfigMap", "queueworker", "queueworker-grafana"]["data"]["queueworker.json"]
    )["panels"]
    recorded = [{"record": f"panel:{panel['id']}", "expr": panel["targets"][0]["expr"]} for panel in panels]
    (tmp_path / "rules.yaml").write_text(
        yaml.safe_dump({"groups": [*spec["groups"], {"name": "p", "rules": recorded}]})
    )
    done = subprocess.run(
        ["promtool", "check", "rules", tmp_path / "rules.yaml"], capture_output=True, text=True
    )
    assert "SUCCESS: 21 rules" in done.stdout, done.stderr


def test_workers_may_delete_pods_only_where_a_drain_is_forced(render):
    file = config_text(
        {"default": cycle()}, triggers={"drain": ("eviction", {"action": "drain", "forceEviction": True})}
    )
    forced = {"web": {"drain": {"forceEviction": True}}}
    ways = [
        {},
        {"policies": {"web": {}}},
        {"maintenance": file},
        {"policies": forced},
        {"rbac": {"forceEviction": True}},
    ]
    assert [("delete", "pods") in allowed(render(**values), "worker") for values in ways] == [False] * 2 + [
        True
    ] * 3
    assert render(policies=forced)["MaintenancePolicy", None, "web"]["spec"] == forced["web"]


@pytest.mark.parametrize(
    "commands", [{}, {"sentinelCommand": "test $? = 1 && echo '$(a)'", "actions": {"b": "c"}}]
)
def test_the_agents_pod_has_no_privilege(render, commands):
    spec = pods_of(render(agent={"enabled": True} | commands))["agent"]["spec"]
    [container] = spec["containers"]
    assert not {"hostPID", "hostNetwork", "hostIPC", "privileged"} & {*spec, *container["securityContext"]}
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    from_the_host = [volume["hostPath"]["path"] for volume in spec["volumes"] if "hostPath" in volume]
    assert (from_the_host, "livenessProbe" in container) == (["/run/dbus", "/var/lib/queueworker"], True)
    flags = ["--sentinel-command=test $$? = 1 && echo '$$(a)'", "--action=b=c"] if commands else []
    assert container["command"][5:] == ["--period=1m", *flags]


def test_one_value_suits_openshift(render):
    objects = render(openshift=True, agent={"enabled": True})
    assert "65532" not in str(objects)
    assert "scc:privileged" in str(objects["RoleBinding", "queueworker-agent", "queueworker-agent-scc"])


def test_each_pod_gets_the_values_that_are_meant_for_it(render):
    def extras(name):
        return {
            "podLabels": {name: "yes", "app.kubernetes.io/component": "other"},
            "podAnnotations": {name: "yes"},
            "extraEnv": [{"name": name, "value": "1.30"}],
            "extraVolumes": [{"name": name, "secret": {"secretName": name}}],
            "extraVolumeMounts": [{"name": name, "mountPath": f"/{name}"}],
            "affinity": {"nodeAffinity": {name: {}}},
            "priorityClassName": name,
        }

    objects = render(
        **extras("shared"),
        serviceAccount={"annotations": {"shared": "yes"}},
        imagePullSecrets=[{"name": "pull"}],
        topologySpreadConstraints=[{"topologyKey": "rack", "maxSkew": 2}],
        worker=extras("own") | {"serviceAccount": {"annotations": {"own": "yes"}}, "tolerations": []},
        redis={"bundled": extras("own")},
        agent=extras("own") | {"enabled": True, "serviceAccount": {"annotations": {"own": "yes"}}},
    )
    pods, both = pods_of(objects), {"shared", "own"}
    wanted = {"watcher": {"shared"}, "writer": {"shared"}, "worker": both, "redis": {"own"}, "agent": {"own"}}
    for name, added in wanted.items():
        metadata, spec = pods[name]["metadata"], pods[name]["spec"]
        for items in (spec["volumes"], spec["containers"][0]["volumeMounts"], spec["containers"][0]["env"]):
            assert {item["name"] for item in items} & both == added
        assert metadata["labels"].keys() & both == metadata["annotations"].keys() & both == added | {"shared"}
        assert metadata["labels"]["app.kubernetes.io/component"] == name
        assert [spec["priorityClassName"]] == list(spec["affinity"]["nodeAffinity"]) == [min(added)]
        assert (spec["imagePullSecrets"], "tolerations" in spec) == ([{"name": "pull"}], name != "worker")
        if name not in ("redis", "agent"):
            [spread] = spec["topologySpreadConstraints"]
            assert (
                spread["maxSkew"],
                spread["labelSelector"]["matchLabels"]["app.kubernetes.io/component"],
            ) == (2, name)
        if name != "agent":
            evictable = metadata["annotations"][
                "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
            ]
            assert [volume["name"] for volume in spec["volumes"] if "emptyDir" in volume] == [evictable]
    accounts = {
        name: set(obj["metadata"]["annotations"])
        for (kind, _, name), obj in objects.items()
        if kind == "ServiceAccount" and not name.endswith("-password")
    }
    assert accounts == {f"queueworker-{name}": added for name, added in wanted.items() if name != "redis"}
    assert pods["redis"]["spec"]["containers"][0]["image"].startswith("docker.io/")


@pytest.mark.parametrize(
    ("settings", "seconds"), [({}, 15), ({"requestTimeout": "1m10s"}, 70), ({"requestTimeout": 40}, 40)]
)
def test_probes_and_grace_outlast_a_request(render, settings, seconds):
    spec = pods_of(render(settings=settings))["writer"]["spec"]
    assert spec["terminationGracePeriodSeconds"] > 3 * seconds
    assert spec["containers"][0]["readinessProbe"]["timeoutSeconds"] > seconds


def test_values_that_an_older_release_lacks_may_be_missing(render):
    """`helm upgrade --reuse-values` does not add the new chart's defaults."""
    lacking = dict.fromkeys(
        ("agent", "machines", "podLabels", "serviceAccount", "extraEnv", "imagePullSecrets")
    )
    assert pods_of(render(**lacking, redis={"bundled": {"persistence": None}})) == pods_of(render())


def test_a_management_cluster_and_sentinel(render):
    url = "rediss+sentinel://u:p@a:26379,[::1]:26379/main/0?sentinel_password=s&ssl_ca_certs=/ca.crt"
    machines = {"context": "c", "namespace": "capi", "clusterName": "one"}
    objects = render(
        machines={"kubeconfigSecret": "management", "kubeconfigKey": "value"},
        settings={"machines": machines},
        redis={"url": url},
        dashboard={"enabled": True},
    )
    settings = objects["ConfigMap", "queueworker", "queueworker-settings"]["data"]["settings.yaml"]
    assert yaml.safe_load(settings)["machines"] == machines | {
        "kubeconfig": "/etc/queueworker-machines/value"
    }
    for role, pod in pods_of(objects).items():
        mounts = [mount["mountPath"] for mount in pod["spec"]["containers"][0]["volumeMounts"]]
        assert (
            ("/etc/queueworker-machines" in mounts)
            == ("management" in str(pod))
            == (role in ("watcher", "worker"))
        )
        assert not [resource for _, resource in allowed(objects, role) if resource.startswith("machines")]
    assert ("patch", "machines") in allowed(render(), "worker")
    assert b64decode(objects["Secret", "queueworker", "queueworker-redis"]["data"]["url"]).decode() == url


def test_the_watcher_may_look_for_machines_of_an_api_that_is_off(render):
    rules = [rule for obj in render().values() if obj["kind"] == "ClusterRole" for rule in obj["rules"]]
    listed = {r["apiGroups"][0] for r in rules if (r["resources"], r["verbs"]) == (["machines"], ["list"])}
    assert listed == {version.partition("/")[0] for version in APIS}


def test_an_inline_version_that_has_lost_nothing_is_kept(helm):
    values = {"maintenance": {"instances": {"check": [{"config": {"value": 1.31}}]}}}
    assert "value: 1.31" in helm("template", "CHART", values=values)


@pytest.mark.server
def test_the_command_for_pipelines_catches_what_would_not_load(tmp_path):
    [command] = re.findall(r"^helm template .*", (ROOT / "docs/reference/helm.md").read_text(), re.MULTILINE)
    command = command.replace("| queueworker", f"| {shlex.join(map(str, QUEUEWORKER))}")
    (tmp_path / "helm").symlink_to(ROOT / "helm")
    env = {"PATH": f"{program('helm').parent}:{os.environ['PATH']}", "HOME": str(tmp_path)}

    def check(code, **values):
        (tmp_path / "values.yaml").write_text(yaml.safe_dump({"image": {"repository": "r"}} | values))
        done = subprocess.run(command, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    example = (ROOT / "docs/examples/rolling-reboots.yaml").read_text()
    inline = yaml.safe_load(example.replace("10%", '"${SHARE}"').replace("requeue: 2m", "requeue: 1.5"))
    assert "profile reboots" in check(0, maintenance=inline, env=[{"name": "SHARE", "value": "5%"}])
    assert "SHARE" in check(2, maintenance=inline)
    assert "error: maintenance.yaml:10: " in check(2, maintenance=example.replace("hasLabel", "hasLable", 1))
    assert "stalledAfter" in check(2, settings={"stalledAfter": "soon"})
    assert "that succeeded" in check(2, maintenance="a: [")


def test_the_pods_listen_on_ipv4_and_ipv6(render):
    isolated = ["unshare", "--map-root-user", "--net"]  # A network of its own, which nothing can reach.
    if subprocess.run([*isolated, "true"]).returncode or not socket.has_dualstack_ipv6():
        pytest.skip("this needs a network namespace, and a kernel with IPv6")
    command = pods_of(render())["worker"]["spec"]["containers"][0]["command"]
    script = f"""
from queueworker.serving import listen
from queueworker.terminal.options import Address
server = listen(print, *Address().convert({command[command.index("--listen") + 1]!r}, None, None))
print(*sorted(host for host, _ in server.effective_listen))
"""
    assert subprocess.check_output([*isolated, sys.executable, "-c", script], text=True) == "0.0.0.0 ::\n"


def test_the_dashboard_may_act_only_with_actions_and_never_in_a_dry_run(render):
    def writes(**values):
        objects = render(dashboard={"enabled": True, "actions": values.pop("actions")}, **values)
        return {each for each in allowed(objects, "dashboard") if each[0] not in ("get", "list")}

    assert writes(actions=False) == writes(actions=True, settings={"dryRun": True}) == set()
    assert writes(actions=True) == {
        *((verb, "configmaps") for verb in ("create", "update")),
        *((verb, "maintenanceexceptions") for verb in ("create", "delete")),
        ("patch", "nodeagents"),
    }
