{{- /*
A password must be random, and yet the chart must render the same each time. So Kubernetes makes it: it is the
token of a ServiceAccount that has no rights. A Secret that an earlier release generated stays as it is.
*/}}
{{- define "qw.password" -}}
{{- $source := include "qw.passwordSource" . | fromJson }}
{{- if eq $source.key "token" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "qw.metadata" (list (first .) (print (last .) "-password")) | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {{- include "qw.metadata" (list (first .) (print (last .) "-password")) | nindent 2 }}
  annotations: {kubernetes.io/service-account.name: {{ $source.name }}}
{{- else }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "qw.metadata" . | nindent 2 }}
data:
  password: {{ (lookup "v1" "Secret" (first .).Release.Namespace $source.name).data.password }}
{{- end }}
{{- end }}

{{- if and (include "qw.bundledRedis" .) (not .Values.redis.bundled.existingSecret) }}
{{ include "qw.password" (list . "redis") }}
{{- else if and .Values.redis.url (not .Values.redis.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "qw.metadata" (list . "redis") | nindent 2 }}
data:
  url: {{ .Values.redis.url | b64enc }}
{{- end }}
{{- if and .Values.dashboard.enabled (not .Values.dashboard.existingSecret) }}
{{ include "qw.password" (list . "dashboard") }}
{{- end }}
