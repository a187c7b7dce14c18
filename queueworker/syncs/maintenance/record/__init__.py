"""What maintenance keeps on a Node, and the index tags that follow from it."""

from .draft import Draft, Notice
from .node_record import (
    ANNOTATIONS,
    GROUP_BY_PROFILE,
    OURS,
    PREFERS_OPERATIONAL,
    THEIRS,
    NodeRecord,
    budget_labels,
    command_to_drop_place,
    is_written_by_us,
    logs_details,
    profile_label,
    profiles_named,
    standing_on,
    state_label_tag,
    visits_on,
)
from .parts import (
    GAVE_UP,
    OWN_STEPS,
    RECOVER,
    VERIFY,
    ActionResult,
    Chain,
    Change,
    Drained,
    Place,
    Refusal,
    Standing,
    Survey,
    Unsent,
    Upgrade,
    Visit,
    WayIn,
    Workload,
)
from .state import IN_MAINTENANCE, NEVER, OPERATIONAL, REQUIRED, STATES, ProfileState, parse_time, time_after
