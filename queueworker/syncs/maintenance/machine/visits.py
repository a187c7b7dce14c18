"""The record of each visit. It is written with the step that it tells of, so no crash can part the two."""

import re
from collections.abc import Sequence
from typing import Any

from queueworker.agent.node_agents import components_of
from queueworker.kube.objects import Obj, dig
from ..checks.agent import agent_of
from ..checks.requested import requests_for, seconds_left
from ..gate import Inputs, judge
from ..languages.expressions import CHECK_NAME
from ..record import OPERATIONAL, REQUIRED, Draft, NodeRecord, Visit, WayIn
from .phases import Phase, phase_of
from .results import ProfileResult

_VERSIONS = {
    "kernel": "kernelVersion",
    "osImage": "osImage",
    "kubelet": "kubeletVersion",
    "containerRuntime": "containerRuntimeVersion",
}
_MOST_PODS, _MOST_ACTIONS = 500, 8


def updated_visits(
    inputs: Inputs, before: NodeRecord, draft: Draft, results: Sequence[ProfileResult]
) -> tuple[Visit, ...]:
    visits, by_profile = list(draft.record.visits), {result.now.profile: result for result in results}
    for name, entry in draft.record.in_maintenance.items():
        if not any(visit.profile == name and not visit.left for visit in visits):
            waited = before.profiles[name] if before.profiles[name].current == REQUIRED else entry
            # Of a visit that was under way before it had a record, the beginning is not known.
            beginning = {} if name in before.in_maintenance else _beginning(by_profile[name])
            visits = [visit.brief() if visit.left else visit for visit in visits]
            visits.append(Visit(profile=name, due=waited.since, admitted=entry.since, **beginning))
    return tuple(v if v.left else _continued(v, inputs, draft, by_profile.get(v.profile)) for v in visits)


def _beginning(result: ProfileResult) -> dict[str, Any]:
    now = result.now
    known: Obj = {"before": _versions(now.node)}
    if (
        result.choice
        and (winner := result.choice.winner)
        and now.config.is_visit(now.profile)
        and not now.policy
    ):
        rivals = now.config.rivals(now.profile, now.entry.current, winner.transition)
        results = {name: bool(v.passed) for ruling in result.rulings for name, v in ruling.verdicts.items()}
        texts = [rival.check.text for rival in rivals]
        known["way_in"] = WayIn(check=winner.transition.check.text, rivals=texts, results=results)
    if now.config.is_requested(now.step):
        asked = [
            each["spec"] for each in requests_for(now.view, now.name) if seconds_left(each, now.view.now) > 0
        ]
        known["asked_by"] = ", ".join(spec.get("requestor", "someone") for spec in asked)[:300]
        return known | {"cause": "; ".join(spec.get("reason", "a request") for spec in asked)[:1000]}
    if now.policy:
        causes = [f"{name} goes from {change.old} to {change.new}" for name, change in now.changes.items()]
        return known | {"cause": "; ".join(causes + ["a reboot is required"] * now.needs_a_reboot)}
    ways = [
        way for way in now.config.profiles[now.profile][OPERATIONAL].transitions if way.next != OPERATIONAL
    ]
    if len(ways) > 1:
        ways = [ruling.transition for ruling in judge(now, ways) if ruling.passes()][:1] or ways
    checks = " || ".join(way.check.text for way in ways)
    return known | {
        "cause": re.sub(CHECK_NAME, lambda name: f"{name[0]} ({now.config.type_names[name[0]]})", checks)
    }


def _continued(visit: Visit, inputs: Inputs, draft: Draft, result: ProfileResult | None) -> Visit:
    now, is_inside = inputs.view.now, visit.profile in draft.record.in_maintenance
    news: Obj = {"drained": now} if draft.has_drained and not visit.drained else {}
    if result and not result.stopped:
        phases: list[Phase] = [result.phase] if result.phase not in (Phase.IDLE, Phase.WAITING) else []
        if is_inside and draft.record != inputs.stored.record:  # The next phase begins with this write.
            phases.append(phase_of(inputs.of_profile(visit.profile, draft, in_maintenance=True))[0])
        seconds = max(round((now - visit.admitted).total_seconds(), 1), 0)
        began = {str(phase): seconds for phase in phases if phase not in (visit.phases or ())}
        news["phases"] = (visit.phases or {}) | began or None
    if look := result and result.look:
        news["pods"] = list(dict.fromkeys([*(visit.pods or ()), *look.evicted]))[:_MOST_PODS] or None
        if result and result.now.policy and look.waits_for_pods != bool(visit.waits_for_pods):
            news |= (
                {"waits_for_pods": True}
                if look.waits_for_pods
                else {"waits_for_pods": None, "waited_until": now}
            )
        if look.result:
            news["actions"] = [*(visit.actions or ()), look.result][-_MOST_ACTIONS:]
    how, cause = draft.endings.get(visit.profile, (visit.ending, visit.end_cause))
    news |= {"ending": how, "end_cause": cause}
    if not is_inside:
        if not how and draft.record.standing.still_due and news.get("actions", visit.actions):
            how, cause = "still due", "its agent asked for another reboot right after this one"
        news |= {"left": now, "ended": how or "done", "end_cause": cause, "after": _versions(draft.node)}
        if upgrade := draft.record.standing.upgrade:
            news["before"] = (visit.before or {}) | {
                name: change.old for name, change in upgrade.changes.items()
            }
            observed = components_of(agent_of(draft.node, inputs.view))
            versions = {name: dig(observed, name, "version") or "unknown" for name in upgrade.changes}
            news["after"] = (news["after"] or {}) | versions
        news |= {"ending": None, "way_in": None, "waits_for_pods": None}
        # Names would make every Node larger for good. They go, unless this write is the first to have them.
        pods = news.get("pods", visit.pods)
        news |= {"evicted": len(pods or ()), "pods": None if pods == visit.pods else pods}
    return visit.model_copy(update=news)


def _versions(node: Obj) -> dict[str, str] | None:
    found = {name: dig(node, "status", "nodeInfo", field) for name, field in _VERSIONS.items()}
    return {name: version for name, version in found.items() if version} or None
