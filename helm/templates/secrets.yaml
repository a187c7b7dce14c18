{{- define "qw.password" -}}
{{- $existing := lookup "v1" "Secret" (first .).Release.Namespace (printf "%s-%s" (include "qw.name" (first .)) (last .)) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "qw.metadata" . | nindent 2 }}
data:
  password: {{ dig "data" "password" (randAlphaNum 32 | b64enc) $existing }}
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
