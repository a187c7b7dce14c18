apiVersion: queueworker.dev/v1alpha1
kind: MaintenancePolicy
metadata: {name: workers}
spec:
  nodes: "!node-role.kubernetes.io/control-plane"
  windows: [{days: Mon-Thu, start: "22:00", end: "05:00"}]
  budgets: [{max: 10%}]
  versions: {kubelet: v1.34.3}
