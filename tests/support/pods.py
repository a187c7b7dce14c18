"""Runs a Deployment's pod as a local process: its command, environment, mounted files and ServiceAccount."""

import re
from base64 import b64decode

from queueworker.kube.objects import CONFIG_MAPS, PODS, Resource, dig
from queueworker.sandbox.processes import QUEUEWORKER, free_port, running
from queueworker.sandbox.programs import program
from tests.support.probes import Listener
from tests.support.rig import until

DEPLOYMENTS = Resource("apps/v1", "deployments")
SECRETS = Resource("v1", "secrets")
ACCOUNTS = Resource("v1", "serviceaccounts")


class Pods:
    def __init__(self, stack, cluster, kube, namespace="queueworker"):
        self.stack, self.cluster, self.kube, self.namespace = stack, cluster, kube, namespace
        self.redis_port = free_port()

    def secret(self, name, key):
        return b64decode(
            until(lambda: dig(self.kube.get(SECRETS, f"{self.namespace}/{name}"), "data", key))
        ).decode()

    def kubeconfig(self, account):
        granted = self.kube.request(
            "POST", ACCOUNTS.path(f"{self.namespace}/{account}", "token"), {"spec": {}}
        )
        return self.cluster.write_kubeconfig(account, granted["status"]["token"])

    def run(self, component):
        spec = self.kube.get(DEPLOYMENTS, f"{self.namespace}/queueworker-{component}")["spec"]["template"][
            "spec"
        ]
        # Pod Security only warns about a Deployment, but refuses a Pod.
        self.kube.request(
            "POST", PODS.collection(self.namespace) + "?dryRun=All", {"metadata": {"name": "p"}, "spec": spec}
        )
        [container] = spec["containers"]
        listener = Listener()
        local = {"*:8080": listener.address, "queueworker-redis:6379": f"127.0.0.1:{self.redis_port}"}
        local |= self._mount(component, spec, container)
        env = {}

        def expand(text):
            text = re.sub("|".join(map(re.escape, local)), lambda found: local[found[0]], text)
            return re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], text)

        for variable in container["env"]:
            reference = variable.get("valueFrom", {}).get("secretKeyRef")
            env[variable["name"]] = self.secret(**reference) if reference else expand(variable["value"])
        executable, *arguments = map(expand, container["command"])
        if executable == "redis-server":
            argv = [program(executable), *arguments, "--bind", "127.0.0.1", "--port", self.redis_port]
        else:
            argv = [*QUEUEWORKER, *arguments]
            env["KUBECONFIG"] = str(self.kubeconfig(spec["serviceAccountName"]))
        listener.log = self.cluster.directory / f"{self.namespace}-{component}.log"
        listener.env = env
        listener.probes = [
            container[kind].get("httpGet", {}).get("path") for kind in ("livenessProbe", "readinessProbe")
        ]
        listener.process = self.stack.enter_context(running(argv, listener.log, env))
        return listener

    def _mount(self, component, spec, container):
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        paths = {}
        for mount in container["volumeMounts"]:
            folder = self.cluster.directory / f"pod-{self.namespace}-{component}" / mount["name"]
            folder.mkdir(parents=True)
            paths[mount["mountPath"]] = str(folder)
            if source := volumes[mount["name"]].get("configMap"):
                for name, text in self.kube.get(CONFIG_MAPS, f"{self.namespace}/{source['name']}")[
                    "data"
                ].items():
                    (folder / name).write_text(text)
        return paths
