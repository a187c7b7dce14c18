apiVersion: v1
kind: ConfigMap
metadata: {{- include "qw.metadata" (list . "settings") | nindent 2 }}
data:
  settings.yaml: {{ include "qw.settings" . | toJson }}
  {{- if .Values.maintenance }}
  maintenance.yaml: {{ include "qw.maintenance" . | toJson }}
  {{- end }}
  {{- with .Values.initConfig }}
  init.yaml: {{ toJson . }}
  {{- end }}
{{- $target := dig "masters" "target" dict .Values.settings }}
{{- if and (dig "masters" "enabled" true .Values.settings) (eq ($target.resource | default "controlplanes") "controlplanes") }}
---
apiVersion: queueworker.dev/v1alpha1
kind: ControlPlane
metadata:
  name: {{ $target.name | default "cluster" }}
spec: {}
{{- end }}
