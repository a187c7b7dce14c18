# Reboots the nodes that need it, one at a time, on weekday nights.
apiVersion: queueworker.dev/v1alpha1
kind: MaintenancePolicy
metadata: {name: nightly}
spec:
  timeZone: UTC
  windows: [{days: Mon-Thu, start: "22:00", end: "05:00"}]
