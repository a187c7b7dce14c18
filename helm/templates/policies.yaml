{{- range $name, $spec := .Values.policies }}
---
apiVersion: queueworker.dev/v1alpha1
kind: MaintenancePolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "qw.selector" (list $ "policy") | nindent 4 }}
spec: {{ toJson $spec }}
{{- end }}
