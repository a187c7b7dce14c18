{{- $commands := dict "watcher" "watch" "worker" "work" "writer" "write" "dashboard" "dashboard" }}
{{- $request := include "qw.requestSeconds" . }}
{{- $machinesSecret := (.Values.machines).kubeconfigSecret }}
{{- range $role := include "qw.roles" . | fromJsonArray }}
{{- $values := get $.Values $role }}
{{- $this := list $ $role }}
{{- $isDashboard := eq $role "dashboard" }}
{{- $readsMachines := and $machinesSecret (has $role (list "watcher" "worker")) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "qw.metadata" $this | nindent 2 }}
spec:
  {{- if eq (dig "autoscaling" "by" "replicas" $values) "replicas" }}
  replicas: {{ dig "replicas" 1 $values }}
  {{- end }}
  selector:
    matchLabels: {{- include "qw.selector" $this | nindent 6 }}
  template:
    {{- $checksum := print (include "qw.settings" $) $.Values.initConfig $.Values.redis.url | sha256sum }}
    {{- $annotations := dict "queueworker.dev/settings" $checksum "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "scratch" }}
    metadata: {{- include "qw.podMetadata" (list $this $annotations) | nindent 6 }}
    spec:
      {{- include "qw.pod" $this | nindent 6 }}
      serviceAccountName: {{ include "qw.name" $ }}-{{ $role }}
      {{- include "qw.spread" $this | nindent 6 }}
      containers:
        - name: {{ $role }}
          image: {{ required "set image.repository: no image is published, so build one from the Dockerfile" $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [queueworker, {{ get $commands $role }}, --listen, "*:8080", --wait]
          {{- include "qw.container" $ | nindent 10 }}
          resources: {{- toYaml $values.resources | nindent 12 }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: {{ ternary "/healthz" "/readyz" $isDashboard }}, port: http}, timeoutSeconds: {{ add $request 10 }}}
          env:
            - {name: QUEUEWORKER_SETTINGS, value: /etc/queueworker/settings.yaml}
            - {name: QUEUEWORKER_INSTALL, value: {{ printf "%s/%s" $.Release.Namespace (include "qw.name" $) | quote }}}
            - {name: QUEUEWORKER_LOG_FORMAT, value: {{ $.Values.logFormat }}}
            {{- if include "qw.bundledRedis" $ }}
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {{ include "qw.redisSource" $ }}}
            - {name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@{{ include "qw.name" $ }}-redis:6379/0"}
            {{- else }}
            - name: REDIS_URL
              valueFrom: {secretKeyRef: {{ include "qw.redisSource" $ }}}
            {{- end }}
            {{- if $isDashboard }}
            - name: QUEUEWORKER_DASHBOARD_PASSWORD
              valueFrom: {secretKeyRef: {{ include "qw.passwordSource" $this }}}
            {{- end }}
            {{- include "qw.extra" (list $this "extraEnv") | nindent 12 }}
          {{- if ne $role "watcher" }}
            {{- with $.Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          envFrom: {{- toYaml $.Values.envFrom | nindent 12 }}
          {{- end }}
          volumeMounts:
            - {name: settings, mountPath: /etc/queueworker, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            {{- if $.Values.redis.caSecret }}
            - {name: redis-ca, mountPath: /etc/queueworker-redis, readOnly: true}
            {{- end }}
            {{- if $readsMachines }}
            - {name: machines, mountPath: /etc/queueworker-machines, readOnly: true}
            {{- end }}
            {{- include "qw.extra" (list $this "extraVolumeMounts") | nindent 12 }}
      volumes:
        - {name: settings, configMap: {name: {{ include "qw.name" $ }}-settings}}
        - {name: scratch, emptyDir: {}}
        {{- with $.Values.redis.caSecret }}
        - {name: redis-ca, secret: {secretName: {{ . }}}}
        {{- end }}
        {{- if $readsMachines }}
        - {name: machines, secret: {secretName: {{ quote $machinesSecret }}}}
        {{- end }}
        {{- include "qw.extra" (list $this "extraVolumes") | nindent 8 }}
{{- if $isDashboard }}
---
apiVersion: v1
kind: Service
metadata: {{- include "qw.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "qw.selector" $this | nindent 4 }}
  ports:
    - {name: http, port: 9181, targetPort: http}
{{- else }}
---
# One pod may always go, and so may one that is not ready. Redis has no budget, since it is disposable.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "qw.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 50%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "qw.selector" $this | nindent 6 }}
{{- end }}
{{- end }}
