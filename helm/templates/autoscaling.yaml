{{- $scaling := .Values.worker.autoscaling }}
{{- if eq $scaling.by "hpa" }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "qw.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "qw.name" . }}-worker}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $scaling.cpuPercent }}}}
{{- else if eq $scaling.by "keda" }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "qw.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "qw.name" . }}-worker}
  minReplicaCount: {{ $scaling.minReplicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  triggers:
    # Not the length of rq's list: that holds one job, however many keys wait.
    - type: prometheus
      metadata:
        serverAddress: {{ required "KEDA reads the backlog from Prometheus: set worker.autoscaling.prometheusUrl" $scaling.prometheusUrl }}
        query: max(workqueue_depth{namespace="{{ .Release.Namespace }}", job="{{ include "qw.name" . }}-metrics", name="sync"})
        threshold: {{ $scaling.keysPerWorker | quote }}
{{- end }}
