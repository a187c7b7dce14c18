"""The end of a pass: the rest of the record is brought in line with what the profiles have done."""

from collections.abc import Sequence

from ..checks.rollouts import Wave
from ..gate import Inputs
from ..record import THEIRS, Draft, NodeRecord, Place, budget_labels
from ..record.state import NEVER, OPERATIONAL, STATES
from .repairs import cordon_is_ours
from .results import ProfileResult
from .visits import updated_visits


def completed(inputs: Inputs, before: NodeRecord, draft: Draft, results: Sequence[ProfileResult]) -> Draft:
    """`before` is the record that the profiles began with."""
    record, config = draft.record, inputs.config
    unsent = [name for result in results if result.messages for name in result.messages.unsent]
    label = max(record.states_of(inputs.active), key=STATES.index, default=OPERATIONAL)
    # Profiles share a notifier's time. Recording it for one would silence another whose message has failed.
    notified = {**record.notified, **{name: before.notified.get(name, NEVER) for name in unsent}}
    record = record._replace(label=label, notified=notified)
    if not (record.cordoned or record.chains):
        # An unmarked cordon on a node that waits for its drain would be taken for one that we inherited.
        # We have seen this node without one, so we say in advance that the next is someone else's.
        ambiguous = any(config.drains_to_leave(p, record.profiles[p].current) for p in inputs.active)
        record = record._replace(cordoned_by=THEIRS if ambiguous else None)
    if label == OPERATIONAL and not record.chains:
        record = record._replace(drained=None)
    # The copy stays after maintenance, since the next wave's soak counts from when this node left.
    waves = _waves(inputs) if record.waves is not None or label != OPERATIONAL else None
    survey = record.survey if record.in_maintenance else None
    record = record._replace(survey=survey)
    place, visits = _place(inputs, record), updated_visits(inputs, before, draft, results)
    record = record._replace(place=place, has_place=bool(place), visits=visits, waves=waves, is_untidy=False)
    return draft.keeping(record)


def _place(inputs: Inputs, record: NodeRecord) -> Place | None:
    if not (profiles := record.in_maintenance):
        return None
    earlier = record.place or Place(profiles=profiles)
    we_uncordoned = inputs.stored.record.cordoned and not record.cordoned
    return Place(
        profiles=profiles,
        chains={name: chain for name, chain in record.chains.items() if name in profiles},
        labels=budget_labels(inputs.stored.node, inputs.config.group_keys) | earlier.labels,
        cordoned=(earlier.cordoned or cordon_is_ours(inputs, record)) and not we_uncordoned,
        restored=earlier.restored,
    )


def _waves(inputs: Inputs) -> dict[str, list[list[str]]]:
    checks = {name: inputs.config.checks_in(name, Wave) for name in inputs.active}
    return {name: [check.texts for check in found.values()] for name, found in checks.items() if found}
