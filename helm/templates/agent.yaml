{{- /* This takes (list FLAG VALUE). Kubernetes would expand $(…) and $$ in an argument, so each $ is doubled. */}}
{{- define "qw.flag" -}}
{{- if last . }}- {{ printf "--%s=%s" (first .) (last . | replace "$" "$$") | quote }}{{ end }}
{{- end }}

{{- if (.Values.agent).enabled }}
{{- $agent := .Values.agent }}
{{- $this := list . "agent" }}
{{- $name := printf "%s-agent" (include "qw.name" .) }}
{{- $namespace := include "qw.agentNamespace" . }}
{{- if eq $namespace .Release.Namespace }}{{ fail "agent.namespace must not be the release's, which stays restricted" }}{{ end }}
{{- $commands := merge dict $agent.actions (ternary (dict "reboot" $agent.rebootCommand) dict (ne $agent.rebootCommand "")) }}
{{- if $agent.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels: {pod-security.kubernetes.io/enforce: privileged}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ $namespace | quote }}, annotations: {{ include "qw.accountAnnotations" $this }}}
{{- if .Values.openshift }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}-scc, namespace: {{ $namespace | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:openshift:scc:privileged"}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace | quote }}}]
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "qw.selector" $this | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "qw.selector" $this | nindent 6 }}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template:
    metadata: {{- include "qw.podMetadata" (list $this dict) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "qw.pod" $this | nindent 6 }}
      containers:
        - name: agent
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - queueworker
            - agent
            - --node=$(NODE_NAME)
            - --host-bus=/run/dbus/system_bus_socket
            - --listen=*:8080
            {{ include "qw.flag" (list "period" $agent.period) }}
            {{ include "qw.flag" (list "sentinel" $agent.sentinel) }}
            {{ include "qw.flag" (list "sentinel-command" $agent.sentinelCommand) }}
            {{- range $action, $command := $commands }}
            {{ include "qw.flag" (list "action" (print $action "=" $command)) }}
            {{- end }}
            {{- /* Anything but a path is a script, which the agent knows by its line break. */}}
            {{- range $component, $program := $agent.components }}
            {{ include "qw.flag" (list "component" (print $component "=" $program (ternary "" "\n" (regexMatch "^/[^\\s;]+$" $program)))) }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, periodSeconds: 30}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: QUEUEWORKER_LOG_FORMAT, value: {{ .Values.logFormat }}}
            {{- include "qw.extra" (list $this "extraEnv") | nindent 12 }}
          securityContext:
            runAsUser: 0  # systemd obeys only root
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            # Ubuntu's AppArmor and RHEL's SELinux both keep an ordinary container off the bus.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          resources: {{- toYaml $agent.resources | nindent 12 }}
          volumeMounts:
            - {name: bus, mountPath: /run/dbus, readOnly: true}
            - {name: state, mountPath: /var/lib/queueworker}
            - {name: scratch, mountPath: /tmp}
            {{- include "qw.extra" (list $this "extraVolumeMounts") | nindent 12 }}
      volumes:
        # It is the socket's folder, so that the pod also starts where the socket is missing, and can say so.
        - {name: bus, hostPath: {path: /run/dbus, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/queueworker, type: DirectoryOrCreate}}
        - {name: scratch, emptyDir: {}}
        {{- include "qw.extra" (list $this "extraVolumes") | nindent 8 }}
{{- end }}
