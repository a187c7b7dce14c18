"""Compiles each MaintenancePolicy to a profile of its name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from queueworker.agent.node_agents import APPLY, CONFIRM, KUBELET_CONFIG, PREPARE, UPGRADE_STEPS
from queueworker.errors import did_you_mean
from queueworker.formats.yamlfile import Location
from queueworker.kube.objects import Obj, dig, digest, is_deleting, name_of
from ..checks.agent import RebootRequired
from ..checks.budgets import HealthyFleet
from ..checks.requested import Requested
from ..languages.expressions import Expression
from ..plugin import Check
from ..policy import times, turns, versions, visits
from ..policy.checking import question_of
from ..policy.spec import Policy, Spec, read_spec
from ..record import GAVE_UP, IN_MAINTENANCE, OPERATIONAL, REQUIRED
from ..settings import Settings
from ..triggers import AnyTrigger, Eviction, RunOnNode
from .config import EMPTY, MAX_NOT_READY, Config, Profile, State, Transition

_A_STEP_TAKES = 1800
# Every check of a policy says when it changes, so the watcher's resync is enough to look at quiet nodes.
_WITHOUT_A_FILE = 3600
# machine/upgrades.py skips what is not needed.
_WORK = (PREPARE, "drain", APPLY, "reboot", CONFIRM, "uncordon")


def without_a_file(settings: Settings, namespace: str) -> Config:
    limit = settings.max_not_ready
    checks = {} if limit is None else {MAX_NOT_READY: HealthyFleet(percent=limit)}
    names = dict.fromkeys(checks, "setting")
    return Config("", _WITHOUT_A_FILE, (), checks, {}, {}, {}, names, "", {}, settings, namespace)


def oldest_first(objects: Sequence[Obj]) -> list[Obj]:
    standing = (each for each in objects if not is_deleting(each))
    return sorted(standing, key=lambda each: (each["metadata"]["creationTimestamp"], name_of(each)))


def digest_of(objects: Sequence[Obj]) -> str:
    """It changes with all that bears on a decision, and not with the counts in a status."""
    return digest([(name_of(e), e.get("spec"), dig(e, "status", "checked")) for e in oldest_first(objects)])


def read(obj: Obj, file: Config) -> Policy:
    spec, problems = read_spec(obj.get("spec") or {})
    problems |= _against_the_file(name_of(obj), spec, file)
    if spec.requires and not set(spec.requires.names) <= file.checks.keys():
        spec = spec.model_copy(update={"requires": None})
    question, checked = question_of(spec), dig(obj, "status", "checked") or {}
    checked = checked if checked.get("of") == question else {}
    problems |= {(checked["field"],): checked["problem"]} if "problem" in checked else {}
    version = digest([obj.get("spec"), checked])[:12]
    return Policy(
        name_of(obj), spec, problems, version, checked.get("kubeletConfig"), bool(question and not checked)
    )


def _against_the_file(name: str, spec: Spec, file: Config) -> Iterator[tuple[Location, str]]:
    for stray in sorted(set(spec.without_drain) - {*spec.versions, KUBELET_CONFIG}) if spec.versions else ():
        yield ("withoutDrain",), f'"{stray}" is not among its versions{did_you_mean(stray, spec.versions)}'
    if clashes(name, file):
        yield (), f'the maintenance file has a profile "{name}" too; rename one of them'
    named: list[tuple[str, str, Sequence[str], Mapping[str, object]]] = [
        ("requires", "check", spec.requires.names if spec.requires else (), file.checks),
        ("notify", "notifier", spec.notify if file.has_notifiers else (), file.notifiers),
    ]
    for field, kind, names, known in named:
        for unknown in [each for each in names if each not in known][:1]:
            where = (
                "the maintenance file has no" if file.version else "there is no maintenance file, and so no"
            )
            yield (
                (field,),
                f'{where} {kind} "{unknown}"{did_you_mean(unknown, known)}; add it under `instances`',
            )


def clashes(name: str, file: Config) -> bool:
    return file.profiles.get(name, EMPTY) is not EMPTY


def with_policies(file: Config, objects: Sequence[Obj], gone: str | None = None) -> Config:
    """`gone` names a policy that was deleted while a node was in maintenance under it."""
    policies = [read(each, file) for each in oldest_first(objects)]
    policies += [Policy(gone, Spec(), {(): "it was deleted"}, "", is_gone=True)] if gone else []
    usable = {policy.name: policy for policy in policies if not clashes(policy.name, file)}
    checks, triggers, profiles = dict(file.checks), dict(file.triggers), dict(file.profiles)
    type_names = dict(file.type_names)

    def is_first_to_select(name: str, node: Obj) -> bool:
        return next((each.name for each in usable.values() if each.selects(node)), None) == name

    for name, policy in usable.items():
        own = _checks(policy, file.settings, partial(is_first_to_select, name))
        checks |= {policy.own(short): check for short, check in own.items()}
        type_names |= {policy.own(short): "policy" for short in own}
        triggers |= {policy.own(short): trigger for short, trigger in _triggers(policy.spec).items()}
        profiles[name] = _profile(policy, list(own), (MAX_NOT_READY,) if MAX_NOT_READY in checks else ())
    return replace(
        file, checks=checks, triggers=triggers, profiles=profiles, type_names=type_names, policies=usable
    )


def _checks(policy: Policy, settings: Settings, selects: Callable[[Obj], bool]) -> dict[str, Check]:
    spec, zone = policy.spec, policy.spec.time_zone
    masters = getattr(settings, "masters", ())
    found: dict[str, Check] = {
        "requested": Requested(),
        "valid": visits.Valid(complaint=policy.complaint, unchecked=policy.is_unchecked),
        "notHalted": visits.NotHalted(),
        "cameForWork": visits.CameForWork(),
        "waitedForPods": visits.WaitedForPods(),
        "drainIsStuck": visits.DrainIsStuck(drain=policy.own("drain"), after=spec.drain.give_up_after),
        "wave": turns.NamedWaves.model_construct(
            selectors=(), named=spec.waves, masters=masters, given_gather=spec.gather
        ),
    }
    found["rebootRequired"] = RebootRequired() if spec.reboot == "whenRequired" else visits.Never()
    if policy.versions:
        found |= {"outdated": versions.Outdated(policy=policy), "wentBad": versions.WentBad(policy=policy)}
    if spec.windows and not policy.is_wrong_in("timeZone"):
        found["window"] = windows = times.Windows(windows=spec.windows, zone=zone)
        found["timeToDrain"] = times.TimeToDrain(windows=windows)
    if spec.freezes:
        found["noFreeze"] = times.NoFreeze(freezes=spec.freezes, zone=zone)
    if spec.slow_start:
        found["slowStart"] = turns.SlowStart(goal=policy.goal)
    for number, budget in enumerate(spec.budgets, 1):
        fields = {
            "max": budget.max,
            "profile": policy.name,
            "groupLabel": budget.per,
            "countUnavailable": True,
        }
        name = "budget" if len(spec.budgets) == 1 else f"budget{number}"
        found[name] = turns.PolicyBudget.model_validate(fields | {"selects": selects})
    return found


def _triggers(spec: Spec) -> dict[str, AnyTrigger]:
    options = {name: value for name, value in spec.drain if name in Eviction.model_fields}
    return {
        "drain": Eviction.model_construct(action="drain", **options),
        "reboot": RunOnNode(action="reboot"),
        "uncordon": Eviction(action="uncordon"),
        "cordon": Eviction(action="cordon"),
        **{step: RunOnNode.model_construct(action=step, timeout=_A_STEP_TAKES) for step in UPGRADE_STEPS},
    }


def _profile(policy: Policy, checks: list[str], of_the_settings: tuple[str, ...]) -> Profile:
    """Every visit begins with the drain. The work is on the way out, so a request may come in between."""

    def all_of(*names: str) -> list[str]:
        return [policy.own(name) for name in names if name in checks]

    def way(
        terms: list[str], to: str, *triggers: str, says: str = "", if_requested: bool | None = False
    ) -> Transition:
        check, also = Expression(" && ".join(terms)), of_the_settings if to == IN_MAINTENANCE else ()
        return Transition(
            check, to, list(map(policy.own, triggers)), (), bool(says), also, if_requested, says
        )

    def calls_off(terms: list[str], says: str, to: str = REQUIRED) -> Transition:
        return way(terms, to, "uncordon", says=says)

    requested, valid, due, window, no_freeze = map(
        policy.own, ("requested", "valid", "rebootRequired", "window", "noFreeze")
    )
    due = f"({due} || {policy.own('outdated')})" if "outdated" in checks else due
    budgets = all_of(*(name for name in checks if name.startswith("budget")))
    requires = [f"({policy.spec.requires.text})"] if policy.spec.requires else []
    in_its_turn = [
        *all_of("window", "noFreeze", "timeToDrain"),
        *requires,
        *all_of("wave", "slowStart"),
        *budgets,
    ]

    stops = [calls_off([f"!{due}"], "nothing is due or asked for any more", OPERATIONAL)]
    if policy.is_gone or policy.is_wrong_in("drain"):  # Nobody knows which pods it was meant to spare.
        stops.append(calls_off([f"!{valid}"], "its policy is gone, or has no valid drain"))
    if "window" in checks:
        stops.append(calls_off([f"!{window}", f"!{policy.own('waitedForPods')}"], "its window has closed"))
    if "noFreeze" in checks:
        stops.append(calls_off([f"!{no_freeze}"], "a freeze has begun"))
    stops += [calls_off([f"!{each}"], f"{each[1:-1]} no longer holds") for each in requires]
    stops += [calls_off([check], "its versions have failed on another node") for check in all_of("wentBad")]
    stops.append(calls_off(all_of("drainIsStuck"), GAVE_UP))
    after_a_request = " && ".join([*all_of("valid", "notHalted", "window"), *requires])
    may_work = f"({policy.own('cameForWork')} || {after_a_request})"

    return {
        OPERATIONAL: State(transitions=[way([requested], REQUIRED, if_requested=True), way([due], REQUIRED)]),
        REQUIRED: State(
            transitions=[
                way([f"!{due}"], OPERATIONAL),
                way([valid, *in_its_turn], IN_MAINTENANCE, PREPARE, "drain"),
                way([valid, *budgets], IN_MAINTENANCE, "drain", if_requested=True),
            ]
        ),
        IN_MAINTENANCE: State(
            transitions=[
                *stops,
                way([due, may_work], OPERATIONAL, *_WORK),
                way([f"!{requested}"], REQUIRED, "uncordon", if_requested=None),
            ]
        ),
    }
