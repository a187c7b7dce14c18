"""The Node annotations of this sync, and the checkpoints that they refer to."""

import hashlib
import re
from datetime import datetime, timedelta
from typing import Annotated, Self

from pydantic import AwareDatetime, Field, ValidationError

from queueworker.formats import jsontext
from queueworker.formats.schema import Section
from queueworker.formats.selectors import DNS_LABEL, DNS_SUBDOMAIN
from queueworker.kube.objects import Obj, annotations_of, dig, pick

SOURCE = "queueworker.dev/config-source"  # `config assign` writes this.
STATE = "queueworker.dev/config-state.v1"  # The sync writes this.
STARTS = "queueworker.dev/config-starts.v1"  # `config fetch` writes this, on the node.
REPORT = "queueworker.dev/config-report.v1"  # `config report` writes this and the next.
FAILURE = "queueworker.dev/config-sync-failure.v1"
ROLLBACK = "queueworker.dev/config-rollback.v1"  # `config rollback` writes this, and so does a policy.
ANNOTATIONS = (SOURCE, STATE, STARTS, REPORT, FAILURE, ROLLBACK)

DATA_KEY = "kubelet"
CHECKPOINT_PREFIX = "queueworker-config-"
INIT = "init"  # The copy of the init config has this in the place of a UID.
CHECKSUM = "queueworker.dev/sha256.v1"

Uid = Annotated[str, Field(pattern=r"^[0-9a-z-]{1,64}$")]


class BadReference(ValueError):
    pass


class Record(Section):
    @classmethod
    def on(cls, node: Obj, annotation: str) -> Self | None:
        """Give None if it is absent or unreadable: a node can write anything into its own annotations."""
        try:
            return cls.model_validate_json(annotations_of(node).get(annotation, ""))
        except ValidationError:
            return None

    def encode(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_none=True)


class Trial(Section):
    """The rules of a trial are stored, so that the node can apply them by itself."""

    id: str  # Each assignment gets a new one, so that earlier starts do not count.
    seconds: Annotated[float, Field(ge=0, le=1e10)]
    threshold: int
    down_since: AwareDatetime | None = None
    down_seconds: float | None = None  # Before that.
    was_unwell: bool | None = None  # So it has failed.


class State(Record):
    current: Uid | None = None  # None, here and below, means the local config.
    checksum: str | None = None
    last_known_good: Uid | None = None
    use: Uid | None = None  # The node should start with this one.
    trial: Trial | None = None


class Starts(Record):
    last: AwareDatetime
    boot: str | None = None  # The host's boot id at the last start.
    trial: str | None = None
    first: AwareDatetime | None = None
    config: str | None = None  # The UID that it last started with, or `local`. Older releases omit it.
    by_agent: bool | None = None  # Otherwise `config fetch` has recorded it.
    count: int = 0  # Only the starts within that trial count, and not those that a reboot caused.

    def trial_left(self, trial: Trial, now: datetime) -> float | None:
        """Give None if the node has not started with this config."""
        if self.trial != trial.id or self.first is None:
            return None
        return trial.seconds - (now - self.first) / timedelta(seconds=1)

    def is_crash_loop(self, trial: Trial) -> bool:
        return self.trial == trial.id and self.count > trial.threshold


class Rollback(Record):
    uid: Uid  # This config is not to run.
    to: Uid | None = None  # A policy names what runs instead. Otherwise that is the last-known-good.


def count_start(
    earlier: Starts | None, trial: Trial | None, now: datetime, boot: str | None = None
) -> Starts:
    """`trial` is None unless this start runs the config that is on trial."""
    starts = (earlier or Starts(last=now)).model_copy(update={"last": now, "boot": boot})
    if trial is None:
        return starts
    if starts.trial != trial.id:
        starts = Starts(last=now, boot=boot, trial=trial.id, first=now)
    elif earlier and earlier.boot not in (None, boot):
        return starts
    within = (starts.trial_left(trial, now) or 0) > 0
    return starts.model_copy(update={"count": starts.count + within})


def read_source(text: str) -> Obj:
    try:
        reference = jsontext.loads(text)
    except ValueError:
        raise BadReference(f"invalid NodeConfigSource, annotation {SOURCE} is not valid JSON") from None
    if reference in (None, {}):
        raise BadReference("invalid NodeConfigSource, exactly one subfield must be non-nil, but all were nil")
    fields = [dig(reference, name) for name in ("namespace", "name", "uid")]
    if not all(field and isinstance(field, str) for field in fields):
        raise BadReference("invalid ObjectReference, all of UID, Name, and Namespace must be specified")
    if not re.fullmatch(f"{DNS_LABEL}/{DNS_SUBDOMAIN}/{DNS_LABEL}", "/".join(fields)):
        raise BadReference("invalid ObjectReference, UID, Name, or Namespace is malformed")
    return pick(reference, "namespace", "name", "uid")


def checkpoint_id(namespace: str, uid: str) -> str:
    return f"{namespace}/{CHECKPOINT_PREFIX}{uid}"


def checkpoint(namespace: str, uid: str, text: str) -> Obj:
    annotations = {CHECKSUM: checksum(text)}
    metadata = {"namespace": namespace, "name": CHECKPOINT_PREFIX + uid, "annotations": annotations}
    return {"metadata": metadata, "immutable": uid != INIT, "data": {DATA_KEY: text}}


def content_of(checkpoint: Obj | None) -> str | None:
    """Give None if it is missing, or is not what we saved."""
    text: str = dig(checkpoint, "data", DATA_KEY) or ""
    return text if annotations_of(checkpoint).get(CHECKSUM) == checksum(text) else None


def checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
