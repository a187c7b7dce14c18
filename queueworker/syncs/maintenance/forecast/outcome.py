"""A forecast, from the cluster as it is to JSON."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime, tzinfo

from queueworker.contract import Key, View
from queueworker.engine.catalog import Catalog
from queueworker.engine.settings import Settings
from queueworker.formats.times import timestamp
from queueworker.formats.words import counted
from queueworker.kube.objects import NODES, PODS, Obj, dig, labels_of, name_of
from ..checks.agent import RebootRequired, agent_of, trouble_with
from ..checks.clock import TimeWindow
from ..checks.rollouts import Wave
from ..checks.skips import skip_of
from ..file.config import Config
from ..gate import Deed, Situation, hold_before
from ..plugin import Check
from ..policy import versions
from ..policy.checking import checked, question_of
from ..policy.spec import POLICIES, read_spec
from ..record import OPERATIONAL, waves
from ..settings import NAME
from ..sync import MaintenanceSync
from . import copy as copying
from .durations import ASSUMED, Durations
from .night import Night, Visit

_NEVER = 1e9  # Seconds. No node runs again unless something has happened to it.


def forecast(
    settings: Settings,
    sync: MaintenanceSync,
    view: View,
    *,
    file: Config | None = None,
    policies: Sequence[Obj] | None = None,
    at: datetime | None = None,
    assume: float = ASSUMED,
    all_due: bool = False,
) -> Obj:
    """`file` and `policies` stand in for those that are in force."""
    sync, policies = copy(sync), view.all(POLICIES) if policies is None else policies
    sync.stand_in = replace(file or sync.file, asks_servers=False, requeue=_NEVER)
    durations, began = Durations(view.all(NODES), assume), at or view.now
    night = Night(Catalog(settings, [sync], [], []), began, settings.namespace, durations)
    for policy in policies:
        status, spec = policy.get("status") or {}, read_spec(policy["spec"])[0]
        if (question := question_of(spec)) and question != dig(status, "checked", "of"):
            status = status | {"checked": checked(spec, view, sync.settings, settings.namespace, {})}
        night.cluster.save(POLICIES, policy | {"status": status})
    config = sync.config(night.view())
    for resource, obj in copying.objects(view, config, all_due=all_due):
        night.cluster.save(resource, obj)
    assumed = list(_assumptions(night, config, all_due=all_due))
    night.play_to_the_end()

    finished = sorted((v for v in night.visits.values() if not v.blocker), key=lambda v: (v.start, v.node))
    visits, blocked = [_visit(each, night, config) for each in finished], list(_blocked(night, sync, config))
    names = sorted({*config.policies, *(each["profile"] for each in (*visits, *blocked))})
    profiles = [_profile(name, config, durations, visits, blocked, began) for name in names]
    for each in (each for each in profiles if each["isPolicy"]):
        each["hasNoNodes"] = _why_it_has_no_nodes(each["profile"], config, view.all(NODES))
    return {"at": timestamp(began), **_totals(visits, blocked), "profiles": profiles} | {
        "visits": visits,
        "blocked": blocked,
        "assumed": assumed,
    }


def of_one_profile(found: Obj, name: str) -> Obj:
    parts = {
        part: [each for each in found[part] if each["profile"] == name]
        for part in ("profiles", "visits", "blocked")
    }
    return found | parts | _totals(parts["visits"], parts["blocked"])


def _totals(visits: list[Obj], blocked: list[Obj]) -> Obj:
    ends = [visit["end"] for visit in visits]
    return {"end": max(filter(None, ends), default=None), "finishes": all(ends) and not blocked}


def _visit(visit: Visit, night: Night, config: Config) -> Obj:
    wave, node = (
        next(iter(config.checks_in(visit.profile, Wave).values()), None),
        night.cluster.get(NODES, visit.node),
    )
    name = wave.name_of(waves.wave_of(node, wave.texts)) if wave and node else ""
    times = {"start": timestamp(visit.start), "end": visit.end and timestamp(visit.end)}
    return {
        "node": visit.node,
        **times,
        "profile": visit.profile,
        "wave": "request" if visit.is_requested else name,
    }


def _blocked(night: Night, sync: MaintenanceSync, config: Config) -> Iterator[Obj]:
    """Give every node that is due and has no visit to come. Those with a cause of their own are first."""
    stuck = sorted((visit for visit in night.visits.values() if visit.blocker), key=lambda visit: visit.start)
    yield from ({"node": visit.node, "cause": visit.blocker, "profile": visit.profile} for visit in stuck)
    for node in night.cluster.items(NODES):
        for profile in config.profiles.keys() & config.profiles_of(node):
            if (name_of(node), profile) in night.visits:
                continue
            now = night.situation(name_of(node), profile)
            if now.entry.current != OPERATIONAL or now.is_due:
                cause = "the forecast does not reach that far" if night.is_cut_short else _cause(now, sync)
                yield {"node": now.name, "cause": cause, "profile": profile}
            elif now.policy and (unknown := versions.cannot_tell(now.policy, node, now.view)):
                yield {"node": now.name, "cause": unknown, "profile": profile}


def _cause(now: Situation, sync: MaintenanceSync) -> str:
    if stop := skip_of(now.view, now.name) or hold_before(Deed.RUN, now):
        return str(stop)
    plan = sync.decide(Key(NAME, now.name), now.view)
    own = [each for each in (plan.report.details or {}).get("profiles", ()) if each["name"] == now.profile]
    holds = [hold for each in own for hold in each["holds"]]
    lasting = [hold for hold in holds if hold["waitsFor"] != "time"] or holds
    causes = [hold["cause"] for hold in lasting if hold["remedy"] or hold["waitsFor"] == "a person"]
    return (
        "; ".join(causes or [hold["cause"] for hold in lasting]) or plan.error or "no transition lets it in"
    )


def _profile(
    name: str, config: Config, durations: Durations, visits: list[Obj], blocked: list[Obj], began: datetime
) -> Obj:
    own, stuck = ([each for each in found if each["profile"] == name] for found in (visits, blocked))
    shown = {"profile": name, "isPolicy": name in config.policies, "timeZone": str(zone_of(name, config))}
    if name in config.policies:
        opens, closes = config.next_window(name, began)
        shown |= {
            "opens": timestamp(opens),
            "closes": closes and timestamp(closes),
            "fault": config.policies[name].fault,
        }
    seconds = {"secondsEach": round(durations.of_profiles.get(name, durations.assumed), 1)}
    return shown | seconds | {"isAssumed": name not in durations.of_profiles, **_totals(own, stuck)}


def _why_it_has_no_nodes(name: str, config: Config, nodes: list[Obj]) -> str | None:
    selected = list(filter(config.policies[name].selects, nodes))
    if any(config.policy_of(node) == name for node in selected):
        return None
    if not selected:
        return "it selects no node; see `kubectl get nodes --show-labels`"
    owners = {config.policy_of(node) for node in selected}
    others = sorted(f"the older policy {owner}" if owner else "a profile" for owner in owners)
    return f"every node that it selects belongs to {' or '.join(others)}"


def zone_of(profile: str, config: Config) -> tzinfo:
    if policy := config.policies.get(profile):
        return policy.spec.time_zone
    return next(filter(None, (w.time_zone for w in config.checks_in(profile, TimeWindow).values())), UTC)


def _assumptions(night: Night, config: Config, *, all_due: bool) -> Iterator[str]:
    view = night.view()
    if all_due:
        yield "every node needs a reboot" + ", and any version that is not known" * any(
            p.versions for p in config.policies.values()
        )
    yield "each visit goes well, and no more nodes fall due"
    drains = list(filter(None, map(config.first_drain, config.profiles)))
    if drains:
        yield "pods and PodDisruptionBudgets stay as they are now"
    selectors = [each for drain in drains for each in drain.wait_for_pods]
    if jobs := sum(any(s.matches(labels_of(pod)) for s in selectors) for pod in night.cluster.items(PODS)):
        yield f"the pods that waitForPods names ({jobs} now) have finished by their node's turn"
    used = {name for profile in config.profiles for name in config.checks_in(profile, Check)}  # type: ignore[type-abstract]
    for name in sorted(
        name for name in used if config.checks[name].asks_a_server and not config.checks[name].is_budget
    ):
        yield f"the check {name} lets every node go"
    asking = [
        n for n in view.all(NODES) if any(config.checks_in(p, RebootRequired) for p in config.profiles_of(n))
    ]
    if silent := sum(bool(trouble_with(agent_of(node, view), node)) for node in asking):
        yield f"nothing is due on {counted(silent, 'node')} where no agent can tell; try --all-due"
