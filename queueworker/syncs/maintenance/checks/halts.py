"""What stops a whole rollout."""

from collections.abc import Iterator
from dataclasses import replace

from queueworker.contract import HALTED, View
from queueworker.kube.objects import NODES
from ..holds import Awaited, Hold
from ..record import NodeRecord, index, stubs
from .skips import how_to_skip, not_skipped


def halts(view: View, profile: str) -> Iterator[Hold]:
    yield from (halt_by_failure(view, name, profile) for name in not_skipped(view, index.failed(profile)))
    for stub, node in stubs.stray_stubs(view, profile):
        if not node:
            name = stub["data"]["node"]
            halt = halt_by(
                name, profile, f"{name} is lost: its Node was deleted before it had been seen to work"
            )
            yield replace(halt, remedy=f"find out why, and then {how_to_skip(name)} lets the others go on")
    for name in not_skipped(view, index.unwell(profile)):
        yield halt_by(name, profile, f"{name} is NotReady, and has not finished its soak")


def halting_tags(profile: str) -> tuple[str, ...]:
    return index.failed(profile), index.unwell(profile), index.needed_back(profile), stubs.stubs_of(profile)


def halt_by(node: str, profile: str, why: str) -> Hold:
    remedy = (
        f"see `queueworker explain {node}`; if it cannot be mended, {how_to_skip(node)} lets the others go on"
    )
    return halt_of(profile, why, remedy)


def halt_by_failure(view: View, node: str, profile: str) -> Hold:
    record = NodeRecord.read(view.get(NODES, node) or {"metadata": {}})
    chain, refusal, upgrade = record.chains.get(profile), record.standing.refusal, record.standing.upgrade
    if chain and chain.failed and upgrade and upgrade.step == "undoing":
        return halt_by(node, profile, f"the rollback has failed on {node}, which stays out: {chain.failed}")
    if refusal and not (chain and chain.failed):
        remedy = (
            f"change the version, or try it again with `queueworker retry {node}`, or {how_to_skip(node)}"
        )
        return halt_of(profile, refusal.cause, remedy)
    what = "an action has failed on" if not chain or chain.failed_action else "the visit has failed on"
    halt = halt_by(node, profile, f"{what} {node}: {chain.failed if chain else ''}".removesuffix(": "))
    again = f"mend the cause and `queueworker retry {node}`, or {how_to_skip(node)} lets the others go on"
    return replace(halt, remedy=again) if chain and chain.failed_action else halt


def halt_of(profile: str, why: str, remedy: str) -> Hold:
    return Hold(HALTED, f"the rollout of {profile} is halted: {why}", Awaited.TURN, remedy, stall=HALTED)
