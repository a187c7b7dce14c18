{{- $grants := include "qw.grants" . | splitList "\n" | compact | uniq }}
{{- $name := include "qw.name" . }}
{{- $people := dict "viewer" (.Values.rbac.viewers | default list) "operator" (.Values.rbac.operators | default list) }}
{{- /* Commands find the install by its viewer role, which also tells them the way to its Redis. */}}
{{- $redis := include "qw.redisSource" . | fromJson }}
{{- $url := ternary (printf "redis://:{}@%s-redis:6379/0" $name) "{}" (not (empty (include "qw.bundledRedis" .))) }}
{{- $about := dict "dryRun" (dig "dryRun" false .Values.settings) "url" $url "secret" $redis.name "key" $redis.key "caSecret" .Values.redis.caSecret }}
{{- range $role := concat (include "qw.roles" . | fromJsonArray) (list "viewer" "operator") }}
{{- $rules := dict }}
{{- range $grants }}
{{- $grant := splitList " " . }}
{{- $holders := splitList "," (first $grant) }}
{{- if or (has $role $holders) (and (eq $role "operator") (has "viewer" $holders)) }}
{{- $rule := dict "apiGroups" (list (ternary "" (index $grant 2) (eq (index $grant 2) "core"))) "resources" (splitList "," (index $grant 3)) "verbs" (splitList "," (index $grant 4)) }}
{{- if eq (len $grant) 6 }}{{ $_ := set $rule "resourceNames" (splitList "," (last $grant)) }}{{ end }}
{{- $_ := set $rules (index $grant 1) (append (get $rules (index $grant 1) | default list) $rule) }}
{{- end }}
{{- end }}
{{- $subjects := get $people $role }}
{{- if not (hasKey $people $role) }}
{{- $subjects = list (dict "kind" "ServiceAccount" "name" (printf "%s-%s" $name $role) "namespace" $.Release.Namespace) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "qw.metadata" (list $ $role) | nindent 2 }}
  annotations: {{ include "qw.accountAnnotations" (list $ $role) }}
{{- end }}
{{- range $namespace, $granted := $rules }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "*") }}
{{- $metadata := dict "name" (printf "%s:%s-%s" $.Release.Namespace $name $role) "labels" (include "qw.selector" (list $ $role) | fromYaml) }}
{{- if ne $namespace "*" }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
{{- $annotations := ternary (dict "queueworker.dev/install.v1" (toJson $about)) dict (and (eq $role "viewer") (eq $namespace "*")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- merge (dict "annotations" $annotations) $metadata | toYaml | nindent 2 }}
rules: {{- toYaml $granted | nindent 2 }}
{{- with $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name | quote }}}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
{{- if .Values.rbac.nodesReadCheckpoints }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "qw.metadata" (list . "checkpoints") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "qw.metadata" (list . "checkpoints") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "qw.name" . }}-checkpoints}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
{{- end }}
---
# Bind this to the people who may ask for a node to be taken out.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ printf "%s:%s-requestor" .Release.Namespace (include "qw.name" .) | quote }}}
rules:
  - {apiGroups: [queueworker.dev], resources: [maintenancerequests], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
