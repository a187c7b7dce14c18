intervals: {requeue: 1m}
instances:
  check:
    - {type: hasLabel, name: needs_reboot, config: {key: example.com/reboot, value: needed}}
    - {type: maxMaintenance, name: two_at_a_time, config: {max: 2}}
    - {type: wait, name: rebooted, config: {duration: 1s}}
  trigger:
    - {type: eviction, name: drain, config: {action: drain}}
    - {type: eviction, name: uncordon, config: {action: uncordon}}
    - {type: alterLabel, name: mark_done, config: {key: example.com/reboot, value: done}}
profiles:
  - name: default
    operational:
      transitions: [{check: needs_reboot, next: maintenance-required}]
    maintenance-required:
      transitions: [{check: two_at_a_time, next: in-maintenance}]
    in-maintenance:
      enter: drain
      transitions: [{check: rebooted, trigger: mark_done && uncordon, next: operational}]
