# Nightly reboots, but none over the turn of the year. `queueworker expedite` makes an exception.
apiVersion: queueworker.dev/v1alpha1
kind: MaintenancePolicy
metadata: {name: web}
spec:
  nodes: pool=web
  timeZone: America/New_York
  windows: [{start: "01:00", end: "05:00"}]
  freezes: [{from: 2026-12-15, to: 2027-01-05, reason: year end}]
