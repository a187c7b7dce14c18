"""The same work in kopf."""

import kopf


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.enabled = False


@kopf.on.event("nodes")
async def label(labels, patch, type, **_):
    if type != "DELETED" and "example.com/kopf" not in labels:
        patch.metadata.labels["example.com/kopf"] = "seen"
