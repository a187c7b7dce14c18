# Cordons two GPU nodes at a time, waits for their training jobs however long they take, and then reboots.
apiVersion: queueworker.dev/v1alpha1
kind: MaintenancePolicy
metadata: {name: gpu}
spec:
  nodes: nvidia.com/gpu.present=true
  budgets: [{max: 2}]
  drain: {waitForPods: [batch.kubernetes.io/job-name]}
