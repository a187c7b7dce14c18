"""Reads a maintenance file. Each part is checked by itself, so that one run finds every problem."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import ValidationError

from queueworker.errors import did_you_mean
from queueworker.formats import yamlfile
from queueworker.formats.schema import Section, problems, unknown_key, unknown_keys
from queueworker.formats.selectors import LABEL_VALUE
from queueworker.formats.yamlfile import Finding, Location
from queueworker.kube.objects import Obj, dig, digest, pick
from ..checks.budgets import AnyLabel, HealthyFleet, MaxMaintenance
from ..checks.requested import Requested
from ..languages.expressions import Expression
from ..languages.interpolation import interpolate
from ..notify.schedules import SCHEDULES
from ..plugin.fields import Interval, Listed, Text, as_text
from ..record import IN_MAINTENANCE, STATES
from ..settings import Settings
from ..triggers import RunOnNode
from . import locks, public
from .config import EMPTY, MAX_NOT_READY, REQUEUE, Config, Profile, State, Transition
from .pitfalls import pitfalls
from .registry import BUILT_IN, plugin_class
from .variables import Variables

S = TypeVar("S", bound=Section)
T = TypeVar("T")

_TOP_LEVEL = ("intervals", "dashboard", "instances", "profiles")


class _Intervals(Section):
    requeue: Interval
    notify: Any = None  # Files of sapcc/maintenance-controller often have this, and it too ignores it.


class _Flags(Section):
    interrupts: bool = False


class _Dashboard(Section):
    label_filter: Listed[Text] = ()


@dataclass
class Loaded:
    config: Config | None = None  # None if there is any error
    findings: list[Finding] = field(default_factory=list)


def load(
    content: bytes, name: str, settings: Settings | None = None, namespace: str = "", *, outside: bool = False
) -> Loaded:
    """With `outside`, only what is public of the file is loaded."""
    try:
        document = yamlfile.parse(content, name)
    except yamlfile.YamlError as error:
        return Loaded(None, list(error.findings))
    if older := _older_format_at(document.data):
        remedy = "give each instance `type`, `name` and `config`, and each state a list of `transitions`"
        return Loaded(
            None,
            [document.error(older, f"this is the older format of sapcc/maintenance-controller; {remedy}")],
        )
    loader = _Loader(document, settings or Settings(), outside)
    config = loader.config(namespace)
    if config and not loader.has_errors:
        loader.secure(config)
    return Loaded(None if loader.has_errors else config, sorted(set(loader.findings)))


class _Loader:
    def __init__(self, document: yamlfile.Document, settings: Settings, outside: bool) -> None:
        self.findings: list[Finding] = []
        self._document, self._settings = document, settings
        self._variables = Variables(document.data)
        self._data = public.without_secrets(document.data) if outside else document.data
        self._stand_ins = public.STAND_INS if outside else {}
        self._broken: set[Location] = set()
        self._instances: dict[str, dict[str, Any]] = {kind: {} for kind in BUILT_IN}
        self._type_names: dict[str, str] = {}
        self._checks_at: dict[str, Location] = {}

    @property
    def has_errors(self) -> bool:
        return any(finding.level == "error" for finding in self.findings)

    def config(self, namespace: str) -> Config | None:
        settings, max_not_ready = self._settings, self._settings.max_not_ready
        data = self._interpolated(self._data, ())
        anchors = [key for key in data if key.startswith("x-")] if isinstance(data, dict) else []
        data = self._mapping(data, (), *_TOP_LEVEL, *self._variables.used, *anchors)
        for location in self._document.repeated:
            self._error(location, "written twice; keep one")
        is_for_policies = "instances" in data and not data.keys() & {"profiles", "intervals"}
        given = {"requeue": REQUEUE} if is_for_policies else data.get("intervals")
        intervals = self._section(_Intervals, given, ("intervals",))
        dashboard = self._section(_Dashboard, data.get("dashboard"), ("dashboard",))
        instances = self._mapping(data.get("instances"), ("instances",), *BUILT_IN)
        for kind in BUILT_IN:
            for at, item in self._items(instances.get(kind), ("instances", kind)):
                self._instance(kind, item, at)
        profiles: dict[str, Profile] = {}
        for at, item in self._items(data.get("profiles"), ("profiles",)):
            fields = self._mapping(item, at, "name", *STATES)
            name = self._name(fields, at, profiles)
            if name and name not in settings.default_profiles and not _fits_the_profile_label(name):
                problem = f'no node can have the profile "{name}", since a label cannot name it'
                self._warn((*at, "name"), f"{problem}; use up to 63 letters, digits, _ . and single dashes")
            profiles[name] = {state: self._state(fields.get(state), (*at, state)) for state in STATES}
        if not (intervals and dashboard):
            return None
        if max_not_ready is not None:
            self._instances["check"][MAX_NOT_READY] = HealthyFleet(percent=max_not_ready)
            self._type_names[MAX_NOT_READY] = "setting"
        decisive = [instances.get("check"), instances.get("trigger"), data.get("profiles"), max_not_ready]
        return Config(
            version=digest(repr(decisive))[:12],
            requeue=intervals.requeue,
            label_filter=dashboard.label_filter,
            checks=self._instances["check"],
            triggers=self._instances["trigger"],
            notifiers=self._instances["notify"],
            profiles={"default": EMPTY} | profiles,
            type_names=self._type_names,
            fingerprint=digest(repr(data)),
            public=public.as_literal(public.without_secrets(data)),
            settings=settings,
            namespace=namespace,
            has_notifiers=not self._stand_ins,
        )

    def secure(self, config: Config) -> None:
        """Close the gaps in its budgets that only the whole file shows, and report those that stay open."""
        for name, check in list(config.checks.items()):
            if isinstance(check, MaxMaintenance) and check.profile not in ("", *config.profiles):
                at = (*self._checks_at[name], "config", "profile")
                self._warn(at, f"{_no_profile(check.profile, config)}, so it counts every node")
                self._instances["check"][name] = check.model_copy(update={"profile": ""})
            elif isinstance(check, AnyLabel):
                check.lock(set(locks.owners(config, name, check)))
        for name in (name for name in config.settings.default_profiles if name not in config.profiles):
            problem = _no_profile(name, config)
            self._warn(("profiles",), f"{problem}, though the setting maintenance.defaultProfiles names it")
        for at, problem, is_dangerous in pitfalls(config, self._checks_at):
            (self._error if is_dangerous else self._warn)(at, problem)

    def _instance(self, kind: str, data: object, at: Location) -> None:
        known = ["type", "name", "config", *(["schedule"] if kind == "notify" else [])]
        fields = self._mapping(data, at, *known)
        name = self._name(fields, at, self._instances[kind])
        model = self._field(
            fields, at, "type", lambda text: self._stand_ins.get((kind, text)) or plugin_class(kind, text)
        )
        plugin = self._section(model, fields.get("config"), (*at, "config")) if model else None
        is_whole = not any(broken[: len(at)] == at for broken in self._broken)  # No variable is missing.
        if plugin and is_whole:
            faults = list(plugin.faults())
            for text in faults or plugin.warnings():
                (self._error if faults else self._warn)((*at, "config"), f"{name}: {text}")
        if kind == "check":
            self._type_names[name] = str(fields.get("type"))
            self._checks_at[name] = at
        # Registered even if it is broken, so that its users do not report it again.
        schedule = self._schedule(fields.get("schedule"), (*at, "schedule")) if kind == "notify" else None
        self._instances[kind][name] = (plugin, schedule) if kind == "notify" else plugin

    def _schedule(self, data: object, at: Location) -> Section | None:
        fields = self._mapping(data, at, "type", "config")
        name = self._field(fields, at, "type", lambda text: _one_of(text.lower(), SCHEDULES, "schedule type"))
        return self._section(SCHEDULES[name], fields.get("config"), (*at, "config")) if name else None

    def _state(self, data: object, at: Location) -> State:
        fields = self._mapping(data, at, "enter", "notify", "transitions")
        listed = self._items(fields.get("transitions"), (*at, "transitions"))
        enter = self._chain(fields, at, "enter", "trigger")
        notify = self._chain(fields, at, "notify", "notify")
        return State(enter, notify, [way for where, item in listed if (way := self._transition(item, where))])

    def _transition(self, data: object, at: Location) -> Transition | None:
        fields = self._mapping(data, at, "check", "next", "trigger", "interrupts")
        check = self._field(fields, at, "check", Expression)
        self._defined(check.names if check else [], "check", (*at, "check"))
        target = self._field(fields, at, "next", lambda text: _one_of(text, dict.fromkeys(STATES), "state"))
        triggers = self._chain(fields, at, "trigger", "trigger")
        flags = self._section(_Flags, pick(fields, "interrupts"), at) or _Flags()
        if flags.interrupts and target and target in at:
            self._error((*at, "next"), f"a transition that interrupts must leave the state {target}")
        # A way out for a request that has gone always interrupts: nobody wants the rest of that drain.
        negated = [self._instances["check"].get(name) for name in check.negated] if check else []
        releases = target not in at and any(isinstance(each, Requested) for each in negated)
        enters = target == IN_MAINTENANCE and target not in at
        also = (MAX_NOT_READY,) if enters and self._settings.max_not_ready is not None else ()
        interrupts = flags.interrupts or releases
        return Transition(check, target, triggers, at, interrupts, also) if check and target else None

    def _chain(self, fields: Obj, at: Location, key: str, kind: str) -> list[str]:
        text = self._field(fields, at, key, str) if fields.get(key) not in (None, "") else None
        names = [name.strip() for name in text.split("&&")] if text and text.strip() else []
        self._defined(names, kind, (*at, key))
        if IN_MAINTENANCE not in (*at, fields.get("next")):
            for name in (name for name in names if isinstance(self._instances[kind].get(name), RunOnNode)):
                problem = f"{name} can run only on a node that holds a place; move it to {IN_MAINTENANCE}"
                self._error((*at, key), problem)
        return names

    def _defined(self, names: list[str], kind: str, at: Location) -> None:
        for name in names:
            if name not in (known := self._instances[kind]):
                self._error(at, f'no {kind} instance is named "{name}"{did_you_mean(name, known)}')

    def _name(self, fields: Obj, at: Location, earlier: Mapping[str, object]) -> str:
        name = self._field(fields, at, "name", str) or ""
        if name and name in earlier:
            self._error((*at, "name"), f'an earlier one is named "{name}" too; rename or remove one')
        return name

    def _field(self, fields: Obj, at: Location, key: str, parse: Callable[[str], T]) -> T | None:
        try:
            if fields.get(key) in (None, ""):
                raise ValueError("required, but missing")
            return parse(as_text(fields[key]))
        except ValueError as error:
            self._error((*at, key), str(error))
            return None

    def _section(self, model: type[S], data: object, at: Location) -> S | None:
        for location, problem in unknown_keys(model, data, at):
            self._error(location, problem)
        try:
            return model.model_validate({} if data is None else data)
        except ValidationError as error:
            for location, problem in problems(error, at):
                self._error(location, problem)
            return None

    def _mapping(self, data: object, at: Location, *known: str) -> Obj:
        if not isinstance(data, dict | None):
            self._unusable(at, "expected a mapping of keys to values")
            return {}
        for key, value in (data or {}).items():
            if key not in known:
                own = "" if at else "; a key of your own must be used as ${NAME}, or begin with x-"
                self._error((*at, key), unknown_key(key, value, known) + own)
        return data or {}

    @staticmethod
    def _items(data: object, at: Location) -> Iterator[tuple[Location, object]]:
        if isinstance(data, list):
            yield from (((*at, index), item) for index, item in enumerate(data))
        elif data is not None:
            yield at, data

    def _interpolated(self, data: object, at: Location) -> object:
        if isinstance(data, dict):
            return {key: self._interpolated(value, (*at, key)) for key, value in data.items()}
        if isinstance(data, list):
            return [self._interpolated(item, (*at, index)) for index, item in enumerate(data)]
        try:
            return interpolate(data, self._variables.get) if isinstance(data, str) else data
        except ValueError as error:
            self._unusable(at, str(error))
            return data

    def _error(self, at: Location, problem: str) -> None:
        if not any(at[:length] in self._broken for length in range(len(at) + 1)):
            self.findings.append(self._document.error(at, problem))

    def _unusable(self, at: Location, problem: str) -> None:
        """Report a value of which nothing can be used. Further errors inside it would only bury this one."""
        self._error(at, problem)
        self._broken.add(at)

    def _warn(self, at: Location, problem: str) -> None:
        self.findings.append(self._document.warning(at, problem))


def _older_format_at(data: object) -> Location | None:
    """In that format an instance's type was a key, as in `- hasLabel: {name: due}`."""
    for kind in BUILT_IN:
        listed = dig(data if isinstance(data, dict) else None, "instances", kind)
        for number, item in enumerate(listed) if isinstance(listed, list) else ():
            if isinstance(item, dict) and len(item) == 1 and dig(item, *item, "name"):
                return "instances", kind, number
    return None


def _no_profile(name: str, config: Config) -> str:
    return f'no profile is named "{name}"{did_you_mean(name, config.profiles)}'


def _fits_the_profile_label(name: str) -> bool:
    return "--" not in name and bool(re.fullmatch(LABEL_VALUE, name, re.ASCII))


def _one_of(text: str, known: Mapping[str, object], what: str) -> str:
    if text not in known:
        raise ValueError(f'unknown {what} "{text}"{did_you_mean(text, known)}; there are {", ".join(known)}')
    return text
