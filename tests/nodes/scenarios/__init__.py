"""Each takes a Stage, and can run alone. Its docstring is its line in the output."""

from tests.nodes.scenarios import reboots

SCENARIOS = {
    "first-rollout": reboots.first_rollout,
    "from-outside": reboots.from_outside,
    "replaced-agent": reboots.replaced_agent,
    "broken-daemon": reboots.broken_daemon,
}
