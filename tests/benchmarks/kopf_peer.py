"""The same work in kopf."""

import kopf


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.enabled = False
    # By default every Node gets a task at once, which lingers for 5 s. Its docs give these two against that.
    settings.queueing.worker_limit, settings.queueing.idle_timeout = 32, 0.05


@kopf.on.event("nodes")
async def label(labels, patch, type, **_):
    if type != "DELETED" and "example.com/kopf" not in labels:
        patch.metadata.labels["example.com/kopf"] = "seen"
