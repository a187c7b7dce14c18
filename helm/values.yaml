image:
  repository: ""  # required, with its registry: no image is published, so build one from the Dockerfile
  tag: ""         # the chart's appVersion if empty
  pullPolicy: IfNotPresent
  pullSecrets: []  # added to imagePullSecrets
imagePullSecrets: []  # like [{name: registry}]

# The settings file (docs/reference/settings.md). The chart sets namespace, maintenance.file, maintenance.agents and nodeConfig.init.
settings: {}
# MaintenancePolicies (docs/policies.md), as a map from name to spec. You can also apply them yourself.
policies: {}
# The maintenance file. It reloads without a restart. Best give it as text, with `maintenance: |` or
# --set-file maintenance=maintenance.yaml: in a mapping, Helm reads an unquoted 1.0 as 1, and no as false.
maintenance: ""
# The init KubeletConfiguration, as text: --set-file initConfig=kubelet.yaml.
initConfig: ""
# For ${…} in the maintenance file: entries of a container's env and envFrom. Watchers do not get them.
env: []
envFrom: []
logFormat: json
# OpenShift then assigns the pods' ids itself, and the agent may use the SCC `privileged`.
openshift: false

# For Machines in a management cluster (docs/reference/syncs.md#machines). It sets settings.machines.kubeconfig.
machines:
  kubeconfigSecret: ""  # an existing Secret in the release's namespace
  kubeconfigKey: kubeconfig

# Resources suit 5,000 nodes; docs/reference/performance.md has the measured use.
watcher:
  replicas: 2  # one leads
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 384Mi}

worker:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 96Mi}
    limits: {memory: 384Mi}
  autoscaling:
    by: replicas  # or hpa, on CPU; or keda, on the backlog of keys
    minReplicas: 2
    maxReplicas: 10
    cpuPercent: 200     # hpa: of the request
    keysPerWorker: 200  # keda
    prometheusUrl: ""   # keda: a Prometheus that scrapes the watchers

writer:
  replicas: 2  # one leads; more only add standbys
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 384Mi}

dashboard:
  enabled: false
  existingSecret: ""  # with the key `password`; one is generated if empty
  actions: false      # lets whoever has that password pause, resume, retry, skip and expedite
  resources:
    requests: {cpu: 20m, memory: 96Mi}
    limits: {memory: 384Mi}

# The node agent (docs/reference/agent.md). It needs the host, so it runs in a namespace of its own.
agent:
  enabled: false
  namespace: ""  # the release's with -agent added, if empty
  createNamespace: true
  period: 1m
  # By default it asks the system's own tools whether a reboot is required. Either of these replaces that.
  sentinel: ""         # a file on the host
  sentinelCommand: ""  # exits with 0 for yes, and with 1 for no
  rebootCommand: ""    # instead of asking logind
  actions: {}          # more commands, by name. All of them run on the host, as root
  components: {}       # scripts by name (docs/upgrades.md), like --set-file agent.components.kubelet=FILE
  kubeletCredentials: false  # lets an agent outside a pod use its kubelet's kubeconfig
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  priorityClassName: ""
  resources:
    requests: {cpu: 5m, memory: 48Mi}
    limits: {memory: 128Mi}

redis:
  # Either of these names an external Redis, and turns the bundled one off.
  url: ""
  existingSecret: ""  # with the key `url`
  caSecret: ""        # with the key `ca.crt`; add ?ssl_ca_certs=/etc/queueworker-redis/ca.crt to the URL
  bundled:
    image: docker.io/library/redis:8.8
    existingSecret: ""  # with the key `password`, of letters and digits; one is generated if empty
    # It needs no claim, since the history is kept in the cluster. With one, a dry run's journal outlasts the pod.
    existingClaim: ""
    persistence:
      enabled: false
      size: 2Gi
      storageClass: ""  # the cluster's default if empty
    maxMemory: 192mb
    networkPolicy: true
    resources:
      requests: {cpu: 50m, memory: 96Mi}
      limits: {memory: 512Mi}  # rewriting the file forks

rbac:
  # Who may run the commands (docs/reference/helm.md#people), like [{kind: Group, name: on-call}].
  viewers: []
  operators: []
  nodesReadCheckpoints: false  # lets kubelets run `queueworker config fetch`
  forceEviction: false         # lets workers delete pods, for a policy that you apply yourself with drain.forceEviction
  extraLeaseNamespaces: []     # where the maintenance file names a Lease or its namespace by ${…}

monitoring:
  serviceMonitor: false
  rules: false
  grafanaDashboard: false
  labels: {}  # whatever your Prometheus selects by
  runbookUrl: docs/runbook.md  # where you publish it

# The rest is for pods. Each value can also be set under watcher, worker, writer, dashboard, redis.bundled
# or agent; docs/reference/helm.md#pods says which pods get what.
podLabels: {}
podAnnotations: {}
serviceAccount:
  annotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
affinity: {}
topologySpreadConstraints: []  # by host and zone if empty; one without a labelSelector gets its role's
# terminationGracePeriodSeconds: 60  # by default three times settings.requestTimeout, and 15 more
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
# It may run on any node, and leaves a dead one after a minute instead of five.
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
  - {key: CriticalAddonsOnly, operator: Exists}
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
