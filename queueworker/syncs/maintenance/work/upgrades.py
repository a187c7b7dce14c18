"""What an order says about an upgrade."""

from math import ceil

from queueworker.agent.node_agents import APPLY, KUBELET_CONFIG, LOCAL, UPGRADE_STEPS
from queueworker.kube.objects import CONFIG_MAPS, Obj, annotations_of, condition_of, dig
from queueworker.kubelet_config import records
from ..gate import Situation


class ConfigNotReady(Exception):
    """The sync `config` has yet to check and checkpoint the config. With a text, it has refused it."""


def verify_within(now: Situation) -> float:
    return (now.policy and now.policy.spec.verify_within) or now.config.settings.verify_within


def details(now: Situation, action: str) -> Obj:
    if action not in UPGRADE_STEPS or not (now.policy and (upgrade := now.record.standing.upgrade)):
        return {}
    changes = [
        {"component": name, "from": each.old, "to": each.new} for name, each in upgrade.changes.items()
    ]
    found = {
        "id": upgrade.id,
        "changes": changes,
        "confirmWithin": ceil(verify_within(now) + now.policy.spec.settle),
        "mayReboot": now.policy.spec.reboot != "never",
    }
    config = upgrade.changes.get(KUBELET_CONFIG)
    if (
        action == APPLY
        and config
        and config.new != LOCAL
        and (text := _text_of(config.new, now, upgrade.goes_back))
    ):
        found["kubeletConfig"] = text
    return {"upgrade": found}


def _text_of(uid: str, now: Situation, goes_back: bool) -> str | None:
    """The node has kept each config that it has run, so going back needs no checkpoint."""
    state = records.State.on(now.stored.node, records.STATE)
    text = records.content_of(now.view.get(CONFIG_MAPS, records.checkpoint_id(now.config.namespace, uid)))
    if goes_back or (text and state and state.use == uid):
        return text
    condition = condition_of(now.stored.node, "ConfigOK")
    is_refused = dig(condition, "status") == "False" and records.ROLLBACK not in annotations_of(
        now.stored.node
    )
    reason = str(dig(condition, "reason"))
    is_about_it = (uid in reason and "rolled back" not in reason) or reason.startswith("failed to sync")
    raise ConfigNotReady(reason if is_refused and is_about_it else "")
