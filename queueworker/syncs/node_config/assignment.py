"""From a node's reference to the config it should run: download, checkpoint, check, trial, fall back."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from queueworker.agent.node_agents import KUBELET_CONFIG, LOCAL, NODE_AGENTS, components_of
from queueworker.contract import Create, Obstacle, View
from queueworker.kube import objects
from queueworker.kube.events import Event
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import CONFIG_MAPS, Obj, annotations_of, dig, digest, id_of, uid_of
from queueworker.kubelet_config import kubelet, records
from queueworker.kubelet_config.records import BadReference, Rollback, Starts, State, Trial, count_start
from queueworker.syncs.node_config.condition import Condition
from queueworker.syncs.node_config.settings import Settings


class _SyncFailure(Exception):
    """Its text is the cause that the condition gives. `detail` is set if trying again may help."""

    def __init__(self, cause: str, detail: str | None = None, *, source_is_gone: bool = False) -> None:
        super().__init__(cause)
        self.detail = detail
        self.source_is_gone = source_is_gone


def _not_started(named: str) -> Condition:
    reason = "the node has not started with it yet"
    return Condition(f"waiting to start with current ({named})", reason, "Unknown")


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
    starts: Starts | None = None  # It is what the Node records, or else what its agent has newly told.

    def decide(self) -> Condition:
        """Give the condition, and leave the state to store in `self.state`."""
        source, self.starts = (
            annotations_of(self.node).get(records.SOURCE),
            Starts.on(self.node, records.STARTS),
        )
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
            self._update(current=uid, checksum=checksum, last_known_good=None if rewritten else good)
            self._update(trial=None if self.state.last_known_good == uid else self._new_trial(uid))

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
        self._note_the_agents_start()
        if uid is None and self.starts and self.starts.config not in (None, LOCAL):
            return _not_started(self._local)
        if uid is None:
            provided = "an" if self._local == "init" else "no"
            reason = f"current is set to the local default, and {provided} init config was provided"
            return Condition(f"using current ({self._local})", reason, "True")
        rollback = Rollback.on(self.node, records.ROLLBACK)
        if rollback and rollback.uid == uid:
            return self._rolled_back(uid, rollback)
        failure = self._failure(uid, "current") or self._try_out(uid)
        if not failure:
            self._update(use=uid)
            if not self._has_started_with(uid):
                return _not_started(f'UID: "{uid}"')
            return Condition(f'using current (UID: "{uid}")', "passing all checks", "True")
        return self._falling_back(failure)

    def _falling_back(self, failure: str) -> Condition:
        good = self.state.last_known_good
        if good and (broken := self._failure(good, "last-known-good")):
            self.errors.append(broken)  # The condition has room for the failure of the current config only.
            good = None
        self._update(use=good)
        named = f'UID: "{good}"' if good else self._local
        return Condition(f"using last-known-good ({named})", failure, "False")

    def _rolled_back(self, uid: str, rollback: Rollback) -> Condition:
        """If it is tried again, that is a new trial."""
        trial = self.state.trial
        if self.state.last_known_good == uid or not trial or (self.starts and self.starts.trial == trial.id):
            self._update(trial=self._new_trial(uid))
        if self.state.last_known_good == uid:
            self._update(last_known_good=None)
        condition = self._falling_back(f'current was rolled back (UID: "{uid}")')
        named = f'UID: "{rollback.to}"' if rollback.to != LOCAL else self._local
        return replace(condition, message=f"using last-known-good ({named})") if rollback.to else condition

    def _new_trial(self, uid: str) -> Trial:
        seconds, threshold = self.settings.trial, self.settings.crash_loop_threshold
        return Trial(id=digest([uid, self.view.now]), seconds=seconds, threshold=threshold)

    def _note_the_agents_start(self) -> None:
        """An agent that has put a config in place reports it while the kubelet runs with it."""
        agent = self.view.get(NODE_AGENTS, objects.name_of(self.node))
        running, starts = dig(components_of(agent), KUBELET_CONFIG, "version"), self.starts
        is_news = running and (running != LOCAL or (starts and starts.by_agent))
        trial = self.state.trial if running == self.state.current == self.state.use else None
        if is_news and not (starts and starts.config == running and (not trial or starts.trial == trial.id)):
            counted = count_start(starts, trial, self.view.now)
            self.starts = counted.model_copy(update={"config": running, "by_agent": True})

    def _has_started_with(self, uid: str) -> bool:
        starts, trial = self.starts, self.state.trial
        return bool(starts and starts.config in (None, uid) and (not trial or starts.trial == trial.id))

    def _try_out(self, uid: str) -> str | None:
        trial, starts = self.state.trial, self.starts
        if not (trial and starts) or (left := starts.trial_left(trial, self.view.now)) is None:
            return None
        if starts.is_crash_loop(trial):
            return f'current failed trial period due to crash loop (UID: "{uid}")'
        trial = trial if trial.was_unwell else self._with_downtime(trial, is_over=left <= 0)
        self._update(trial=trial)
        if trial.was_unwell:
            return f'current failed trial period due to the node not being Ready (UID: "{uid}")'
        if left <= 0:
            self._update(last_known_good=uid, trial=None)
        else:
            self.again = left + 0.005
        return None

    def _with_downtime(self, trial: Trial, *, is_over: bool) -> Trial:
        now, is_ready = self.view.now, objects.is_ready(self.node)
        if is_ready and trial.down_since:
            seconds = (trial.down_seconds or 0) + (now - trial.down_since).total_seconds()
            trial = trial.model_copy(update={"down_since": None, "down_seconds": round(seconds, 1)})
        elif not (is_ready or trial.down_since):
            trial = trial.model_copy(update={"down_since": now})
        was_unwell = is_over and (not is_ready or (trial.down_seconds or 0) > trial.seconds / 2)
        return trial.model_copy(update={"was_unwell": was_unwell or None})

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
