"""Advice for `status` when no Machine would ever be linked."""

from collections.abc import Callable, Iterator

from queueworker.contract import Cache, Source
from queueworker.contract.reporting import FleetReporter
from queueworker.syncs.machines.apis import APIS
from queueworker.syncs.machines.sync import NOT_OURS, MachinesSync


class MachineHints(FleetReporter):
    sync: MachinesSync

    def hints(self, cache: Cache, has_objects: Callable[[Source], bool]) -> Iterator[str]:
        apis, name = self.sync.apis, self.sync.settings.cluster_name
        if seen := sum(cache.count(api.resource) for api in apis):
            if name and seen == sum(cache.count(api.resource, NOT_OURS) for api in apis):
                yield f'Machines exist, but none of cluster "{name}"; check machines.clusterName'
            return
        off = [api for api in APIS.values() if api not in apis and has_objects(self.sync.source_of(api))]
        # Of two versions of one group the newer is named, and it comes later.
        for version in {str(api.resource): api.api_version for api in off}.values():
            yield f"Machines of {version} exist, but that API is off; to link them, name it in machines.apis"
