"""Plugins by the name of their type."""

from importlib.metadata import entry_points
from typing import Any

from queueworker.contract.node_sync import plugin_from
from queueworker.errors import did_you_mean
from ..checks import agent, budgets, clock, fleet, node, prometheus, requested, rollouts
from ..notify import mail, slack, webhook
from ..plugin import Check, Notifier, Plugin, Trigger
from ..triggers import AlterAnnotation, AlterFinalizer, AlterLabel, AlterTaint, Eviction, RunOnNode


def _by_type(*classes: type[Plugin]) -> dict[str, type[Plugin]]:
    """The file names a type as its class is named, but for the first letter."""
    return {each.__name__[0].lower() + each.__name__[1:]: each for each in classes}


BUILT_IN = {
    "check": _by_type(
        *(node.HasLabel, node.HasAnnotation, node.HasTaint, node.Condition, node.NoPods),
        *(agent.RebootRequired, agent.ActionFailed, requested.Requested, prometheus.PrometheusInstant),
        *(clock.Wait, clock.WaitExclude, clock.TimeWindow),
        *(fleet.NodeCount, fleet.ClusterSemver, fleet.Affinity),
        *(budgets.MaxMaintenance, budgets.Stagger, budgets.AnyLabel),
        *(rollouts.Wave, rollouts.NoneOverdue, rollouts.MaxWaiting),
    ),
    "trigger": _by_type(AlterLabel, AlterAnnotation, AlterFinalizer, AlterTaint, Eviction, RunOnNode),
    "notify": _by_type(mail.Mail, slack.Slack, slack.SlackThread, webhook.Webhook),
}
_ENTRY_POINTS: dict[str, tuple[str, Any]] = {
    "check": ("queueworker.checks", Check),
    "trigger": ("queueworker.triggers", Trigger),
    "notify": ("queueworker.notifiers", Notifier),
}
_VENDOR = ("checkHypervisor", "hypervisorCondition", "alterHypervisor", "kubernikusCount")


def plugin_class(kind: str, name: str) -> type[Plugin]:
    if name in BUILT_IN[kind]:
        return BUILT_IN[kind][name]
    group, base = _ENTRY_POINTS[kind]
    installed = entry_points(group=group)
    if name in installed.names:
        found: type[Plugin] = plugin_from(installed[name], base)
        return found
    if name in _VENDOR:
        raise ValueError(f"{name} is specific to SAP's platform; remove it, or add it as a plugin")
    raise ValueError(f'unknown {kind} type "{name}"{did_you_mean(name, [*BUILT_IN[kind], *installed.names])}')
