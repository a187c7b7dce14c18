"""From a node's reference to the config it should run: download, checkpoint, check, trial, fall back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from queueworker.contract import Create, Obstacle, View
from queueworker.kube import objects
from queueworker.kube.events import Event
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import CONFIG_MAPS, Obj, annotations_of, dig, digest, id_of, uid_of
from queueworker.syncs.node_config import kubelet, records
from queueworker.syncs.node_config.condition import Condition
from queueworker.syncs.node_config.records import BadReference, Starts, State, Trial
from queueworker.syncs.node_config.settings import Settings


class _SyncFailure(Exception):
    """Its text is the cause that the condition gives. `detail` is set if trying again may help."""

    def __init__(self, cause: str, detail: str | None = None, *, source_is_gone: bool = False) -> None:
        super().__init__(cause)
        self.detail = detail
        self.source_is_gone = source_is_gone


@dataclass
class Assignment:
    settings: Settings
    namespace: str
    node: Obj
    view: View
    obstacles: Mapping[str, Obstacle]
    state: State
    creates: list[Create] = field(default_factory=list)
    warnings: list[Event] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    again: float | None = None

    def decide(self) -> Condition:
        """Give the condition, and leave the state to store in `self.state`."""
        source = annotations_of(self.node).get(records.SOURCE)
        if source is None:
            self.state = State()
            return self._base()
        try:
            self._adopt(records.read_source(source))
        except (BadReference, _SyncFailure) as failure:
            if detail := getattr(failure, "detail", None):
                self.errors.append(f"{failure}: {detail}")
            return self._base().overlaid(str(failure))
        return self._base()

    def _adopt(self, reference: Obj) -> None:
        uid, namespace = reference["uid"], reference["namespace"]
        if namespace not in self.settings.allowed_namespaces(self.namespace):
            raise _SyncFailure(f'invalid ObjectReference, Namespace "{namespace}" is not allowed')
        try:
            saved = self._checkpoint(uid)
        except KubeError as error:
            cause = f'failed to determine whether object with UID "{uid}" was already checkpointed'
            raise _SyncFailure(cause, str(error)) from error
        try:
            saved = saved or self._save(uid, self._download(**reference))
        except _SyncFailure as failure:
            if failure.source_is_gone and uid == self.state.current:
                return  # Its checkpoint is lost for good, which is a failure to load.
            raise
        checksum = annotations_of(saved).get(records.CHECKSUM, "")[:16] or None
        if uid != self.state.current or checksum != self.state.checksum:
            good = self.state.last_known_good
            rewritten = good == uid == self.state.current
            seconds, threshold = self.settings.trial, self.settings.crash_loop_threshold
            trial = Trial(id=digest([uid, self.view.now]), seconds=seconds, threshold=threshold)
            self._update(current=uid, checksum=checksum, last_known_good=None if rewritten else good)
            self._update(trial=None if self.state.last_known_good == uid else trial)

    def _download(self, namespace: str, name: str, uid: str) -> str:
        cause = f'failed to download ConfigMap with name "{name}" from namespace "{namespace}"'
        try:
            found = self.view.live(CONFIG_MAPS, f"{namespace}/{name}")
        except KubeError as error:
            raise _SyncFailure(cause, str(error)) from error
        if found is None:
            raise _SyncFailure(cause, "it does not exist; assign another, or clear it", source_is_gone=True)
        if uid_of(found) != uid:
            mismatch = f'UID "{uid}" does not match UID of downloaded ConfigMap "{uid_of(found)}"'
            raise _SyncFailure(f"invalid ObjectReference, {mismatch}", source_is_gone=True)
        return dig(found, "data", records.DATA_KEY) or ""

    def _save(self, uid: str, text: str) -> Obj:
        create = Create(CONFIG_MAPS, records.checkpoint(self.namespace, uid, text), "checkpoint a config")
        if obstacle := self.obstacles.get(id_of(create.obj)):
            cause = f'failed to save config checkpoint for object with UID "{uid}"'
            raise _SyncFailure(cause, obstacle.cause)
        self.creates.append(create)
        return create.obj

    def _base(self) -> Condition:
        uid = self.state.current
        if uid is None:
            provided = "an" if self._local == "init" else "no"
            reason = f"current is set to the local default, and {provided} init config was provided"
            return Condition(f"using current ({self._local})", reason, "True")
        failure = self._failure(uid, "current") or self._try_out(uid)
        if not failure:
            self._update(use=uid)
            return Condition(f'using current (UID: "{uid}")', "passing all checks", "True")
        good = self.state.last_known_good
        if good and (broken := self._failure(good, "last-known-good")):
            self.errors.append(broken)  # The condition has room for the failure of the current config only.
            good = None
        self._update(use=good)
        named = f'UID: "{good}"' if good else self._local
        return Condition(f"using last-known-good ({named})", failure, "False")

    def _try_out(self, uid: str) -> str | None:
        trial, starts = self.state.trial, Starts.on(self.node, records.STARTS)
        if not (trial and starts):
            return None
        if starts.is_crash_loop(trial):
            return f'current failed trial period due to crash loop (UID: "{uid}")'
        left = starts.trial_left(trial, self.view.now)
        if left is not None and left <= 0:
            self._update(last_known_good=uid, trial=None)
        elif left is not None:
            self.again = left + 0.005
        return None

    def _failure(self, uid: str, role: str) -> str | None:
        text = records.content_of(self._checkpoint(uid))
        if text is None:
            return f'failed to load {role} (UID: "{uid}")'
        found = kubelet.inspect(text)
        reasons = {
            "InvalidKubeletConfig": found.errors,
            "UnknownKubeletField": found.unknown,
            "DoubtfulKubeletConfig": found.doubts,
        }
        for reason, problems in reasons.items():
            if problems:
                message = f"Config {uid}: {'; '.join(problems)}"
                self.warnings.append(Event(objects.reference_to(self.node), "Warning", reason, message))
        return f'failed to {found.failed_to} {role} (UID: "{uid}")' if found.failed_to else None

    def _checkpoint(self, uid: str) -> Obj | None:
        id = records.checkpoint_id(self.namespace, uid)
        new = next((create.obj for create in self.creates if id_of(create.obj) == id), None)
        return new or self.view.get(CONFIG_MAPS, id) or self.view.live(CONFIG_MAPS, id)

    def _update(self, **fields: object) -> None:
        self.state = self.state.model_copy(update=fields)

    @property
    def _local(self) -> str:
        return "init" if self.settings.init else "default"
