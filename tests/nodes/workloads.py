"""What the nodes run, besides us."""

import threading
import time
from contextlib import contextmanager, suppress

import urllib3

from queueworker.kube.objects import Resource, dig, is_ready

WEB = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 3
      containers:
        - name: web
          image: REGISTRY/busybox
          command: [/busybox, httpd, -f, -h, /etc]
          readinessProbe: {httpGet: {path: /hostname, port: 80}, periodSeconds: 3, timeoutSeconds: 10}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
"""
# It starts only while its host has /run/driver/loaded, which a reboot takes away.
DRIVER = """
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: driver}
spec:
  selector: {matchLabels: {app: driver}}
  template:
    metadata: {labels: {app: driver}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: driver
          image: REGISTRY/busybox
          command: [/busybox, sh, -c, "test -e /driver/loaded && : >/up && exec /busybox sleep infinity"]
          readinessProbe: {exec: {command: [/busybox, test, -e, /up]}, timeoutSeconds: 20, periodSeconds: 20}
          volumeMounts: [{name: driver, mountPath: /driver}]
      volumes: [{name: driver, hostPath: {path: /run/driver, type: DirectoryOrCreate}}]
"""
_SLICES = Resource("discovery.k8s.io/v1", "endpointslices")


def start(stage, manifests, app):
    stage.apply(manifests)
    stage.wait(lambda: sum(map(is_ready, stage.pods("default", f"app={app}"))) == 2)


@contextmanager
def asking_the_web(stage):
    """Play a load balancer, which tries the Service's ready endpoints. Give whether each try is answered."""
    answers, done = [], threading.Event()

    def is_answered():
        slices = stage.kube.items(_SLICES, "default", labelSelector="kubernetes.io/service-name=web")
        for endpoint in (each for part in slices for each in part.get("endpoints") or ()):
            with suppress(urllib3.exceptions.HTTPError):
                url = f"http://{endpoint['addresses'][0]}/hostname"
                if (
                    dig(endpoint, "conditions", "ready")
                    and urllib3.request("GET", url, timeout=10, retries=0).data
                ):
                    return True
        return False

    def ask():
        while not done.wait(1):
            answers.append((time.strftime("%X"), is_answered()))

    (thread := threading.Thread(target=ask)).start()
    try:
        yield answers
        assert thread.is_alive()
    finally:
        done.set()
        thread.join()
