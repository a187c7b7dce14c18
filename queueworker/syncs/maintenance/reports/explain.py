"""A node's profiles in `explain`, and on its page."""

from collections.abc import Iterator

from queueworker.contract import View
from queueworker.contract.reporting import NodeReporter
from queueworker.engine.process.context import Context
from queueworker.formats.words import Line, Tone, pairs
from queueworker.kube.objects import NODES, Obj
from ..record import ANNOTATIONS
from . import visits

_VISITS_SHOWN = 20


class Explainer(NodeReporter):
    bookkeeping = ANNOTATIONS

    def past(self, context: Context, view: View, node: str) -> Iterator[Line]:
        found, missing = visits.read(context, view, "", filter(None, [view.get(NODES, node)]), node)
        yield from [Line(0, "Visits", "title")] if found or missing else []
        yield from (line for visit in reversed(found[-_VISITS_SHOWN:]) for line in visits.visit_lines(visit))
        if earlier := len(found[:-_VISITS_SHOWN]):
            yield Line(1, f"and {earlier} earlier ones, which `queueworker rollout --since 90d` lists")
        yield from (Line(1, text, "warn") for text in missing)

    def explanation(self, details: Obj) -> Iterator[Line]:
        yield from (Line(1, text, "bad") for text in details.get("unknownProfiles", ()))
        yield from (Line(1, details[name], "warn") for name in ("skipped", "expedited") if name in details)
        yield from (line for profile in details["profiles"] for line in _profile_lines(profile))


def _profile_lines(profile: Obj) -> Iterator[Line]:
    yield Line(1, f"profile {profile['name']}: {profile['state']} since {profile['since']}")
    for hold in profile["holds"]:
        text = f"{profile['phase']}, waits for {hold['waitsFor']}: {hold['cause']}; {hold['remedy']}"
        yield Line(2, text.removesuffix("; "), "warn")
    if drain := profile.get("drain"):
        overdue = ", overdue" if drain["overdue"] else ""
        yield Line(2, f"draining since {drain['started']}{overdue}; pods left: {len(drain['pods'])}")
        for pod, reason in drain.get("reasons", {}).items():
            yield Line(3, f"{pod}: {reason}", "warn" if pod in drain["pods"] else "")
        yield from (Line(3, f"volume attached: {volume}", "warn") for volume in drain.get("volumes", ()))
    if action := profile.get("action"):
        tone: Tone = "bad" if profile["phase"] == "failed" else ""
        yield Line(2, f"action {action['action']}: {action['state']}", tone)
        yield from (Line(3, f"| {text}") for text in action["output"].splitlines()[-10:])
    for transition in profile["applied"]["transitions"]:
        chain = transition["chain"]
        verdict = "yes" if transition["passed"] else "no"
        if "note" in transition:
            verdict = f"it holds, but {transition['note']}"
        yield Line(2, f"to {transition['target']} when {chain['expression']}: {verdict}")
        for name, check in chain["info"].items():
            text = f"{name} ({check['id']}) is {str(check['passed']).lower()}: {pairs(check['info'])}"
            text = text.removesuffix(": ")
            yield Line(3, f"{text}  <- in the way", "bad") if check.get("inTheWay") else Line(3, text)
