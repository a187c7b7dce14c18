"""A Node as a pass is going to write it, with the reasons for each edit."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from queueworker.kube.objects import Obj
from .node_record import NodeRecord
from .parts import Ending


class Notice(NamedTuple):
    """An Event about the Node."""

    reason: str
    message: str
    type: str = "Warning"


class Draft(NamedTuple):
    """Every edit gives a new draft, so a step that fails is undone by going back to an earlier one."""

    node: Obj  # It has the record written on it, and the edits of the triggers so far.
    record: NodeRecord
    causes: tuple[str, ...] = ()  # For the journal.
    notices: tuple[Notice, ...] = ()  # These are sent once the write has landed.
    admission: Obj | None = None  # What the writer needs to judge the budgets again.
    endings: Mapping[str, tuple[Ending, str]] = {}  # How and why a visit does not end as planned.
    has_drained: bool = False  # A drain has finished in this pass.

    @classmethod
    def of(cls, node: Obj) -> Self:
        return cls(node, NodeRecord.read(node))

    def keeping(self, record: NodeRecord) -> Self:
        if record == self.record:
            return self
        return self._replace(node=record.written_on(self.node), record=record)

    def because(self, *causes: str) -> Self:
        return self._replace(causes=(*self.causes, *causes)) if causes else self

    def announcing(self, notice: Notice) -> Self:
        return self._replace(notices=(*self.notices, notice))

    def ending(self, profile: str, how: Ending, cause: str) -> Self:
        return self._replace(endings={**self.endings, profile: (how, cause)})
