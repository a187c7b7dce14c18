{{- $scope := printf "namespace=\"%s\", job=\"%s-metrics\"" .Release.Namespace (include "qw.name" .) }}
{{- $values := .Values.monitoring }}
{{- if $values.serviceMonitor }}
apiVersion: v1
kind: Service
metadata: {{- include "qw.metadata" (list . "metrics") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: queueworker, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "qw.metadata" (list . "metrics") | nindent 2 }}
  {{- with $values.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "qw.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - port: http
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_container_name], regex: watcher|worker|writer, action: keep}
{{- end }}
{{- if $values.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "qw.metadata" (list . "rules") | nindent 2 }}
  {{- with $values.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- .Files.Get "files/rules.yaml" | replace "SCOPE" $scope | replace "RUNBOOK" $values.runbookUrl | nindent 2 }}
{{- end }}
{{- if $values.grafanaDashboard }}
{{- $panels := list }}
{{- range $index, $panel := .Files.Get "files/panels.yaml" | replace "SCOPE" $scope | fromYamlArray }}
{{- $place := dict "w" 8 "h" 8 "x" (mul (mod $index 3) 8) "y" (mul (div $index 3) 8) }}
{{- $target := dict "refId" "A" "expr" $panel.expr "legendFormat" ($panel.legend | default $panel.title) }}
{{- $defaults := dict "defaults" (dict "unit" ($panel.unit | default "short") "min" 0) }}
{{- $panels = append $panels (dict "id" (add1 $index) "type" "timeseries" "title" $panel.title "gridPos" $place "targets" (list $target) "fieldConfig" $defaults "datasource" (dict "type" "prometheus" "uid" "${source}")) }}
{{- end }}
{{- $source := dict "name" "source" "type" "datasource" "query" "prometheus" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "qw.metadata" (list . "grafana") | nindent 2 }}
    grafana_dashboard: "1"
data:
  queueworker.json: {{ dict "title" (include "qw.name" .) "schemaVersion" 39 "panels" $panels "templating" (dict "list" (list $source)) | toJson | toJson }}
{{- end }}
