"""What is written down before a visit touches a node, so that afterwards we can tell whether it worked."""

from collections.abc import Iterator

from queueworker.agent.node_agents import PREPARE, REBOOT
from queueworker.contract import Create
from queueworker.kube.objects import CONFIG_MAPS, is_ready
from .. import pods
from ..checks.agent import boot_of
from ..gate import Situation, daemons, workloads
from ..holds import Hold
from ..record import Survey, stubs
from ..triggers import Eviction, RunOnNode


def taken(now: Situation) -> Situation:
    """It goes on the Node with the write that begins the first drain or order."""
    record, config, view = now.record, now.config, now.view
    chain = record.chains.get(now.profile)
    trigger = chain and now.profile in record.in_maintenance and config.triggers.get(chain.triggers[0])
    if not isinstance(trigger, Eviction | RunOnNode) or trigger.action == PREPARE:
        return now
    if not (survey := record.survey):
        survey = Survey(boot=boot_of(now.node), was_ready=is_ready(now.node))
        if config.guards(now.profile, "nodeWell"):
            survey = survey.model_copy(update={"daemons": daemons.ready_daemons(view, now.name)})
        drain = trigger if isinstance(trigger, Eviction) else config.first_drain(now.profile)
        if drain and (drain is trigger or not now.policy) and config.guards(now.profile, "workloadsBack"):
            leaving = pods.sort(
                view.pods_on(now.name), drain, view, config.namespace, lambda _: False
            ).leaving
            survey = survey.model_copy(update={"workloads": workloads.workloads_of(view, leaving)})
    elif trigger.action == REBOOT and chain and chain.started != (now.chain and now.chain.started):
        # A status that has changed during the drain must not pass for one from after the reboot.
        ready = daemons.ready_daemons(view, now.name) if survey.daemons else {}
        statuses = {name: ready.get(name, before) for name, before in survey.daemons.items()}
        survey = survey.model_copy(update={"boot": boot_of(now.node), "daemons": statuses})
    return now.keeping(record._replace(survey=survey))


def stub_for(now: Situation, hold: Hold | None) -> Iterator[Create]:
    """Leave what shows the node's loss, once the Node itself says that it is needed back."""
    stored, config = now.stored.record, now.config
    chain = stored.chains.get(now.profile)
    is_free = hold and hold.name in ("stub", "action")  # No other guard holds the order back.
    is_ordered = is_free and chain and isinstance(config.triggers.get(chain.triggers[0]), RunOnNode)
    is_wanted = (is_ordered or now.profile in stored.standing.soaking) and config.guards(now.profile, "halt")
    if is_wanted and not stubs.has_stub(now.view, config.namespace, now.node, now.profile):
        yield Create(
            CONFIG_MAPS, stubs.stub(config.namespace, now.node, now.profile), "notice if the node is lost"
        )
