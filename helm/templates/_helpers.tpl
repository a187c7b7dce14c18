{{- define "qw.name" -}}
{{- ternary .Release.Name (printf "%s-queueworker" .Release.Name) (contains "queueworker" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- /* These take (list $ COMPONENT). */}}
{{- define "qw.selector" -}}
app.kubernetes.io/name: queueworker
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "qw.metadata" -}}
name: {{ include "qw.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "qw.selector" . | nindent 2 }}
{{- end }}

{{- define "qw.roles" -}}
{{ concat (list "watcher" "worker" "writer") (ternary (list "dashboard") list .Values.dashboard.enabled) | toJson }}
{{- end }}

{{- define "qw.bundledRedis" -}}
{{- if not (or .Values.redis.url .Values.redis.existingSecret) }}true{{ end -}}
{{- end }}

{{- /* This takes (list $ COMPONENT), and gives the name and the key of the Secret with its password, as JSON. */}}
{{- define "qw.passwordSource" -}}
{{- $values := (first .).Values }}
{{- $given := ternary $values.redis.bundled.existingSecret $values.dashboard.existingSecret (eq (last .) "redis") }}
{{- $name := printf "%s-%s" (include "qw.name" (first .)) (last .) }}
{{- if or $given (dig "data" "password" "" (lookup "v1" "Secret" (first .).Release.Namespace $name)) }}
{{- dict "name" ($given | default $name) "key" "password" | toJson }}
{{- else }}
{{- dict "name" (print $name "-password") "key" "token" | toJson }}
{{- end }}
{{- end }}

{{- define "qw.redisSource" -}}
{{- if include "qw.bundledRedis" . }}{{ include "qw.passwordSource" (list . "redis") }}
{{- else }}{{ dict "name" (.Values.redis.existingSecret | default (printf "%s-redis" (include "qw.name" .))) "key" "url" | toJson }}
{{- end }}
{{- end }}

{{- define "qw.settings" -}}
{{- $ours := dict "namespace" .Release.Namespace }}
{{- if .Values.maintenance }}{{ $_ := set $ours "maintenance" (dict "file" "maintenance.yaml") }}{{ end }}
{{- with .Values.agent }}{{ if and .enabled (not .kubeletCredentials) }}
{{- $daemonSet := printf "%s/%s-agent" (include "qw.agentNamespace" $) (include "qw.name" $) }}
{{- $_ := set $ours "maintenance" (merge (dict "agents" $daemonSet) ($ours.maintenance | default dict)) }}
{{- end }}{{ end }}
{{- if .Values.dashboard.actions }}{{ $_ := set $ours "dashboard" (dict "actions" true) }}{{ end }}
{{- if .Values.initConfig }}{{ $_ := set $ours "nodeConfig" (dict "init" "init.yaml") }}{{ end }}
{{- with .Values.machines }}{{ if .kubeconfigSecret }}
{{- $_ := set $ours "machines" (dict "kubeconfig" (print "/etc/queueworker-machines/" (.kubeconfigKey | default "kubeconfig"))) }}
{{- end }}{{ end }}
{{- mergeOverwrite (deepCopy .Values.settings) $ours | toYaml }}
{{- end }}

{{- define "qw.maintenance" -}}
{{- if kindIs "string" .Values.maintenance }}{{ .Values.maintenance }}{{ else }}
{{- include "qw.refuseFractions" (list "maintenance" .Values.maintenance) }}{{ toYaml .Values.maintenance }}
{{- end }}
{{- end }}

{{- /* Helm has read 1.30 as 1.3 before a template sees it, so one decimal may stand only where a number is meant. */}}
{{- define "qw.refuseFractions" -}}
{{- $path := first . }}
{{- $value := last . }}
{{- $numeric := "(?i)\\.(percent|requeue|interval|delay|duration|soak|gather|\\w*(after|period|timeout))$" }}
{{- if or (kindIs "map" $value) (kindIs "slice" $value) }}
{{- range $key, $inner := $value }}{{ include "qw.refuseFractions" (list (print $path "." $key) $inner) }}{{ end }}
{{- else if and (kindIs "float64" $value) (regexMatch "\\.\\d$" (toString $value)) (not (regexMatch $numeric $path)) }}
{{- fail (printf "Helm read %s as the number %v, and drops a trailing 0; put it in quotes, or give the file as text with `maintenance: |`" $path $value) }}
{{- end }}
{{- end }}

{{- /* The longest that one request may take, in seconds. Templates can parse a duration only by adding it to a date. */}}
{{- define "qw.requestSeconds" -}}
{{- $given := dig "requestTimeout" 0 .Values.settings | toString }}
{{- $start := toDate "2006" "2000" }}
{{- $end := dateModify (regexReplaceAll "^[0-9.]+$" $given "${0}s") $start }}
{{- max 15 (sub (unixEpoch $end) (unixEpoch $start)) }}
{{- end }}

{{- define "qw.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "qw.agentNamespace" -}}
{{ .Values.agent.namespace | default (printf "%s-agent" .Release.Namespace) }}
{{- end }}
