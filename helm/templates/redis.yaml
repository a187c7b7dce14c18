{{- if include "qw.bundledRedis" . }}
{{- $this := list . "redis" }}
{{- $values := .Values.redis.bundled }}
{{- $persistence := $values.persistence | default dict }}
{{- $claim := $values.existingClaim }}
{{- if and $persistence.enabled (not $claim) }}
{{- $claim = printf "%s-redis" (include "qw.name" .) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "qw.metadata" $this | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}  # A dry run has its journal only here.
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ $persistence.size | default "2Gi" | quote }}}}
  {{- with $persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "qw.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}  # never two behind one name
  selector:
    matchLabels: {{- include "qw.selector" $this | nindent 6 }}
  template:
    {{- $annotations := ternary (dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "data") dict (not $claim) }}
    metadata: {{- include "qw.podMetadata" (list $this $annotations) | nindent 6 }}
    spec:
      {{- include "qw.pod" $this | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: {{ $values.image }}
          command:
            - redis-server
            - --requirepass
            - $(REDIS_PASSWORD)
            - --dir
            - /data
            - --appendonly
            - "yes"
            - --save
            - ""
            - --maxmemory
            - {{ $values.maxMemory | quote }}
            - --maxmemory-policy
            - noeviction
          {{- include "qw.container" . | nindent 10 }}
          resources: {{- toYaml $values.resources | nindent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe: {tcpSocket: {port: redis}, initialDelaySeconds: 10}
          readinessProbe: {tcpSocket: {port: redis}, periodSeconds: 2}
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {{ include "qw.redisSource" . }}}
            {{- include "qw.extra" (list $this "extraEnv") | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "qw.extra" (list $this "extraVolumeMounts") | nindent 12 }}
      volumes:
        - name: data
          {{- if $claim }}
          persistentVolumeClaim: {claimName: {{ quote $claim }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- include "qw.extra" (list $this "extraVolumes") | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "qw.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "qw.selector" $this | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
{{- if $values.networkPolicy }}
---
# Write access to Redis is as good as write access to Nodes.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "qw.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "qw.selector" $this | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 6379}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: queueworker, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
{{- end }}
{{- end }}
