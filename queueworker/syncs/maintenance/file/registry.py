"""Plugins by the name of their type."""

from importlib.metadata import entry_points
from typing import Any

from queueworker.contract.node_sync import plugin_from
from queueworker.errors import did_you_mean
from queueworker.syncs.maintenance import triggers
from queueworker.syncs.maintenance.checks import (
    agent,
    budgets,
    clock,
    fleet,
    node,
    prometheus,
    requested,
    rollouts,
)
from queueworker.syncs.maintenance.notify import mail, slack, webhook
from queueworker.syncs.maintenance.plugin.kinds import Check, Notifier, Plugin, Trigger

BUILT_IN: dict[str, dict[str, type[Plugin]]] = {
    "check": {
        "actionFailed": agent.ActionFailed,
        "affinity": fleet.Affinity,
        "anyLabel": budgets.AnyLabel,
        "clusterSemver": fleet.ClusterSemver,
        "condition": node.Condition,
        "hasAnnotation": node.HasAnnotation,
        "hasLabel": node.HasLabel,
        "hasTaint": node.HasTaint,
        "maxMaintenance": budgets.MaxMaintenance,
        "maxWaiting": rollouts.MaxWaiting,
        "nodeCount": fleet.NodeCount,
        "noneOverdue": rollouts.NoneOverdue,
        "noPods": node.NoPods,
        "prometheusInstant": prometheus.PrometheusInstant,
        "rebootRequired": agent.RebootRequired,
        "requested": requested.Requested,
        "stagger": budgets.Stagger,
        "timeWindow": clock.TimeWindow,
        "wait": clock.Wait,
        "waitExclude": clock.WaitExclude,
        "wave": rollouts.Wave,
    },
    "trigger": {
        "alterAnnotation": triggers.AlterAnnotation,
        "alterFinalizer": triggers.AlterFinalizer,
        "alterLabel": triggers.AlterLabel,
        "alterTaint": triggers.AlterTaint,
        "eviction": triggers.Eviction,
        "runOnNode": triggers.RunOnNode,
    },
    "notify": {
        "mail": mail.Mail,
        "slack": slack.Slack,
        "slackThread": slack.SlackThread,
        "webhook": webhook.Webhook,
    },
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
        raise ValueError(
            f"{name} is specific to SAP's platform and not included; remove it, or add it as a plugin"
        )
    raise ValueError(f'unknown {kind} type "{name}"{did_you_mean(name, [*BUILT_IN[kind], *installed.names])}')
