"""Each takes a Stage, and can run alone. Its docstring is its line in the output."""

from tests.nodes.scenarios import reboots, upgrades

SCENARIOS = {
    "first-rollout": reboots.first_rollout,
    "from-outside": reboots.from_outside,
    "replaced-agent": reboots.replaced_agent,
    "broken-daemon": reboots.broken_daemon,
    "good-config": upgrades.good_config,
    "bad-config": upgrades.bad_config,
    "new-kubelet": upgrades.new_kubelet,
    "cut-off": upgrades.cut_off,
}
