from contextlib import suppress

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from queueworker.sandbox.processes import free_port


class Listener:
    """The --listen port of one role."""

    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"

    def get(self, path, **headers):
        with suppress(urllib3.exceptions.HTTPError), urllib3.PoolManager(retries=False) as pool:
            return pool.request("GET", f"http://{self.address}{path}", headers=headers)

    def status(self, path):
        return getattr(self.get(path), "status", None)

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics").data.decode())
        return [sample for family in families for sample in family.samples]

    def value(self, metric, /, **labels):
        found = [s.value for s in self.samples() if s.name == metric and labels.items() <= s.labels.items()]
        return sum(found) if found else None
