apiVersion: queueworker.dev/v1alpha1
kind: MaintenancePolicy
metadata: {name: workers}
spec:
  budgets: [{max: 2}]
  waves: [{name: canaries, nodes: example.com/canary, soak: 2s}]
  gather: 3s
