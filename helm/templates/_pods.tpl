{{- /* What every pod has in common. Each of these takes (list $ COMPONENT). */}}

{{- /* A component's pod values as JSON: its own, laid over the shared ones that apply to it. */}}
{{- define "qw.podValues" -}}
{{- $all := (first .).Values }}
{{- $own := ternary $all.redis.bundled (get $all (last .)) (eq (last .) "redis") }}
{{- $shared := pick $all "podLabels" "podAnnotations" }}
{{- if ne (last .) "agent" }}
{{- $shared = merge $shared (pick $all "nodeSelector" "tolerations" "affinity" "priorityClassName" "podSecurityContext") }}
{{- end }}
{{- if not (has (last .) (list "agent" "redis")) }}{{ $shared = $all }}{{ end }}
{{- $values := dict }}
{{- range list "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "podSecurityContext" "terminationGracePeriodSeconds" }}
{{- $_ := set $values . (get (ternary $own $shared (hasKey $own .)) .) }}
{{- end }}
{{- range list "podLabels" "podAnnotations" "serviceAccount" }}
{{- $_ := set $values . (mergeOverwrite (deepCopy (get $shared . | default dict)) (get $own . | default dict)) }}
{{- end }}
{{- range list "extraEnv" "extraVolumes" "extraVolumeMounts" }}
{{- $_ := set $values . (concat (get $shared . | default list) (get $own . | default list)) }}
{{- end }}
{{- toJson $values }}
{{- end }}

{{- /* This takes (list (list $ COMPONENT) OUR_ANNOTATIONS). The labels that select a pod cannot be changed. */}}
{{- define "qw.podMetadata" -}}
{{- $values := include "qw.podValues" (first .) | fromJson -}}
labels: {{- merge (include "qw.selector" (first .) | fromYaml) $values.podLabels | toYaml | nindent 2 }}
annotations: {{- mergeOverwrite (last .) $values.podAnnotations | toYaml | nindent 2 }}
{{- end }}

{{- define "qw.pod" -}}
{{- $all := (first .).Values }}
{{- $values := include "qw.podValues" . | fromJson -}}
enableServiceLinks: false
imagePullSecrets: {{- concat ($all.image.pullSecrets | default list) ($all.imagePullSecrets | default list) | default list | uniq | toYaml | nindent 2 }}
{{- with $values.podSecurityContext }}
securityContext: {{- ternary (omit . "runAsUser" "runAsGroup" "fsGroup") . (not (empty $all.openshift)) | toYaml | nindent 2 }}
{{- end }}
{{- range $name := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $values $name }}
{{ dict $name . | toYaml }}
{{- end }}
{{- end }}
{{- /* A stopping role finishes the request in flight, and then needs two more to hand over its Lease. */}}
terminationGracePeriodSeconds: {{ $values.terminationGracePeriodSeconds | default (add 15 (mul 3 (include "qw.requestSeconds" (first .)))) | int }}
{{- end }}

{{- define "qw.spread" -}}
{{- $soft := dict "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
{{- $ours := dict "labelSelector" (dict "matchLabels" (include "qw.selector" . | fromYaml)) }}
{{- $default := list (dict "topologyKey" "kubernetes.io/hostname") (dict "topologyKey" "topology.kubernetes.io/zone") -}}
topologySpreadConstraints:
{{- range (include "qw.podValues" . | fromJson).topologySpreadConstraints | default $default }}
  - {{ merge . $soft (ternary dict $ours (hasKey . "labelSelector")) | toJson }}
{{- end }}
{{- end }}

{{- /* This takes (list (list $ COMPONENT) NAME_OF_A_LIST), and gives the items to add to one of ours. */}}
{{- define "qw.extra" -}}
{{- with get (include "qw.podValues" (first .) | fromJson) (last .) }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "qw.accountAnnotations" -}}
{{- dig "annotations" dict (include "qw.podValues" . | fromJson).serviceAccount | toJson }}
{{- end }}
