"""The same hops with nothing else: three processes and two Redis lists, and no guarantee.

It shows what Python, redis-py and urllib3 cost before any of our code does.
"""

import os
import ssl
import sys
import threading
from pathlib import Path

import orjson
import urllib3
from redis import Redis

MARK = "example.com/bare"
config = orjson.loads(Path(os.environ["KUBECONFIG"]).read_bytes())
cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
api = urllib3.connection_from_url(cluster["server"], ssl_context=tls, maxsize=8)
headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/strategic-merge-patch+json"}
redis = Redis.from_url(os.environ["REDIS_URL"], protocol=2)


def store(nodes):
    kept = {
        metadata["name"]: orjson.dumps([metadata["resourceVersion"], metadata["labels"]])
        for metadata in (node["metadata"] for node in nodes)
    }
    redis.pipeline(transaction=False).hset("nodes", mapping=kept).rpush("keys", *kept).execute()


def watch():
    page = {"metadata": {"continue": ""}}
    while "continue" in page["metadata"]:
        fields = {"limit": 200, "continue": page["metadata"]["continue"]}
        page = orjson.loads(api.request("GET", "/api/v1/nodes", fields=fields, headers=headers).data)
        store(page["items"])
    fields, rest = {"watch": "true", "resourceVersion": page["metadata"]["resourceVersion"]}, b""
    response = api.request("GET", "/api/v1/nodes", fields=fields, headers=headers, preload_content=False)
    for chunk in response.stream(None):
        *lines, rest = (rest + chunk).split(b"\n")
        if lines:
            store(orjson.loads(line)["object"] for line in lines)


def take(queue, most):
    while True:
        if popped := redis.blmpop(1, 1, queue, direction="LEFT", count=most):
            yield popped[1]


def work():
    for names in take("keys", 50):
        nodes = zip(names, map(orjson.loads, redis.hmget("nodes", names)), strict=True)
        if writes := [
            f"{name.decode()} {version}" for name, (version, labels) in nodes if MARK not in labels
        ]:
            redis.rpush("writes", *writes)


def send():
    for writes in take("writes", 6):
        for name, version in (write.decode().split() for write in writes):
            patch = orjson.dumps({"metadata": {"resourceVersion": version, "labels": {MARK: "seen"}}})
            api.urlopen("PATCH", f"/api/v1/nodes/{name}", patch, headers)


def write():
    for _ in range(int(os.environ["IN_FLIGHT"])):
        threading.Thread(target=send).start()


{"watch": watch, "work": work, "write": write}[sys.argv[1]]()
