# Once a month: canaries first, then at most one node a zone and a tenth of the fleet, and masters last.
# Label a few nodes example.com/canary=true.
apiVersion: queueworker.dev/v1alpha1
kind: MaintenancePolicy
metadata: {name: patch-night}
spec:
  timeZone: Europe/Berlin
  windows: [{days: second Tue, start: "20:00", end: "06:00"}]
  budgets: [{max: 1, per: topology.kubernetes.io/zone}, {max: 10%}]
  waves: [{name: canaries, nodes: example.com/canary, soak: 15m}]
