"""All that the engine and the syncs share. Start with sync.py."""

from queueworker.contract.actions import (
    Action,
    Change,
    Create,
    Delete,
    Evict,
    NodePatch,
    Notify,
    Obstacle,
    Patch,
    Writable,
)
from queueworker.contract.answers import Answers
from queueworker.contract.editing import editable, editing, edits
from queueworker.contract.files import Files, InForce, Validation
from queueworker.contract.key import Key
from queueworker.contract.pauses import AUTHORS, CONFIG_MAP, EVERYTHING, Pause, Pauses, scope_of
from queueworker.contract.plan import Count, Plan, Report, Stall, Waiter
from queueworker.contract.records import DEEDS, HALTED, JOURNAL, PERSON, Record, deed, moment
from queueworker.contract.sync import OtherCluster, Refused, Source, Sync
from queueworker.contract.view import (
    UNREADABLE,
    Cache,
    Failure,
    Query,
    Reader,
    Selection,
    View,
    label_tag,
    with_wildcards,
)
