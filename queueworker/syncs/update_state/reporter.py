"""The update state in `explain`."""

from collections.abc import Iterator

from queueworker.contract.reporting import NodeReporter
from queueworker.formats.words import Line, pairs
from queueworker.kube.objects import Obj, annotations_of
from queueworker.syncs.update_state.annotations import PREFIX


class UpdateState(NodeReporter):
    def facts(self, node: Obj) -> Obj:
        found = {k.removeprefix(PREFIX): v for k, v in annotations_of(node).items() if PREFIX in k}
        return {"updateState": found}

    def fact_lines(self, facts: Obj) -> Iterator[Line]:
        if facts["updateState"]:
            yield Line(1, f"update state: {pairs(facts['updateState'])}")
