"""The settings file. Each sync adds a block of its own. docs/reference/settings.md describes each key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import Field, StrictBool, ValidationError, create_model, model_validator

from queueworker.formats import yamlfile
from queueworker.formats.schema import (
    Count,
    Namespace,
    Period,
    PeriodWithUnit,
    Section,
    problems,
    unknown_keys,
)

S = TypeVar("S", bound=Section)

_REQUESTS_IN_A_RUN = 4


class Watcher(Section):
    resync: Period = 600
    timeout: Annotated[Period, Field(ge=1)] = 30
    page_size: Count = 100  # A parsed page is the watcher's peak of memory.


class Worker(Section):
    timeout: Period = 60
    max_backoff: Period = 30  # This is short, so that the fleet converges soon after an outage.


class Writer(Section):
    in_flight: Annotated[Count, Field(le=32)] = 1
    queue_limit: Count = 25


class Journal(Section):
    entries: Count = 10_000


class History(Section):
    keep: PeriodWithUnit = 90 * 86400


class Dashboard(Section):
    actions: StrictBool = False


class Settings(Section):
    namespace: Namespace = "queueworker"
    dry_run: bool = False
    rate_limit: Annotated[float, Field(ge=1, allow_inf_nan=False)] | None = None
    request_timeout: Annotated[Period, Field(le=600)] = 15
    stalled_after: Period = 60
    watcher: Watcher = Watcher()
    worker: Worker = Worker()
    writer: Writer = Writer()
    journal: Journal = Journal()
    history: History = History()
    dashboard: Dashboard = Dashboard()

    @model_validator(mode="after")
    def _leave_room_for_slow_requests(self) -> Self:
        """Limits that were left out grow with `requestTimeout`, or they would cut its requests short."""
        room = _REQUESTS_IN_A_RUN * self.request_timeout
        worker = self.worker.model_copy(update={"timeout": _at_least(self.worker, "timeout", room)})
        # The model is frozen, and a validator must return the same object.
        vars(self).update(stalled_after=_at_least(self, "stalled_after", room), worker=worker)
        return self


def _at_least(section: Section, name: str, seconds: float) -> float:
    given: float = getattr(section, name)
    return given if name in section.model_fields_set else max(given, seconds)


def with_blocks(base: type[S], blocks: Mapping[str, type]) -> type[S]:
    """A block that is left out is read as an empty one, so that its required keys are still asked for."""
    fields: dict[str, Any] = {
        f"block_{name}": (block, Field(default_factory=dict, validate_default=True, alias=name))
        for name, block in blocks.items()
    }
    return create_model(base.__name__, __base__=base, **fields)


def block_of(section: Section, name: str) -> Any:
    return getattr(section, f"block_{name}")


def load_settings(document: yamlfile.Document, blocks: Mapping[str, type]) -> Settings:
    model, folder = with_blocks(Settings, blocks), Path(document.name).absolute().parent
    found = [*unknown_keys(model, document.data)]
    found += [(location, "written twice; keep one") for location in document.repeated]
    try:
        settings = model.model_validate({} if document.data is None else document.data, context=folder)
    except ValidationError as error:
        found += [(tuple(map(_as_written, location)), text) for location, text in problems(error)]
    if found:
        found.sort(key=lambda problem: document.line(problem[0]))
        raise yamlfile.YamlError(*(document.error(*problem) for problem in found))
    return settings


def _as_written(step: str | int) -> str | int:
    return step.removeprefix("block_") if isinstance(step, str) else step
