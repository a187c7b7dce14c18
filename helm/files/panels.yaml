- title: Nodes by maintenance state
  expr: max by (state) (queueworker_nodes{SCOPE})
  legend: "{{state}}"
- title: Stuck drains
  expr: max(queueworker_stuck_drains{SCOPE})
- title: Pauses
  expr: max by (scope) (queueworker_paused{SCOPE})
  legend: "{{scope}}"
- title: Waiting keys
  expr: max by (name) (workqueue_depth{SCOPE})
  legend: "{{name}}"
- title: Time in the queue, 99th percentile
  expr: histogram_quantile(0.99, sum by (le, name) (rate(workqueue_queue_duration_seconds_bucket{SCOPE}[5m])))
  legend: "{{name}}"
  unit: s
- title: Failing keys
  expr: max by (name) (queueworker_failing_keys{SCOPE})
  legend: "{{name}}"
- title: Sync runs
  expr: sum by (controller, result) (rate(controller_runtime_reconcile_total{SCOPE}[5m]))
  legend: "{{controller}} {{result}}"
  unit: ops
- title: Changes
  expr: sum by (action, result) (rate(queueworker_writes_total{SCOPE}[5m]))
  legend: "{{action}} {{result}}"
  unit: ops
- title: API requests
  expr: sum by (code) (rate(rest_client_requests_total{SCOPE}[5m]))
  legend: "{{code}}"
  unit: reqps
- title: Watch events
  expr: sum by (result) (rate(queueworker_watch_events_total{SCOPE}[5m]))
  legend: "{{result}}"
  unit: ops
- title: Watch staleness
  expr: max by (resource) (queueworker_watch_staleness_seconds{SCOPE})
  legend: "{{resource}}"
  unit: s
- title: Leaders
  expr: sum by (role) (queueworker_leader{SCOPE})
  legend: "{{role}}"
