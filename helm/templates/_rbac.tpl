{{- /*
Every permission, as lines of: ROLES NAMESPACE GROUP RESOURCES VERBS [NAMES].
Lists are joined by commas. The namespace * is the whole cluster, and the group `core` is "".
viewer and operator are for people, and an operator may do all that a viewer may.
*/}}
{{- define "qw.grants" -}}
{{- $settings := .Values.settings }}
{{- $own := .Release.Namespace }}
{{- $live := not (dig "dryRun" false $settings) }}
watcher,worker,writer,dashboard,viewer * core namespaces get kube-system
watcher * core nodes list,watch
worker,writer,dashboard,viewer * core nodes get
watcher {{ $own }} core configmaps watch
watcher,worker,writer,dashboard,viewer {{ $own }} core configmaps get,list
watcher {{ $own }} coordination.k8s.io leases get queueworker-writer
watcher * queueworker.dev nodeagents list,watch
worker,writer,viewer * coordination.k8s.io leases get queueworker-install,queueworker-writer
viewer * rbac.authorization.k8s.io clusterroles list
viewer * core nodes list
viewer * queueworker.dev nodeagents,maintenancerequests,maintenanceexceptions,maintenancepolicies get,list
{{- $acting := ternary "operator,dashboard" "operator" (and $live (eq (toString (dig "dashboard" "actions" false (include "qw.settings" . | fromYaml))) "true")) }}
{{ $acting }} {{ $own }} core configmaps create
{{ $acting }} {{ $own }} core configmaps update queueworker-pause
{{ $acting }} * core nodes list
{{ $acting }} * queueworker.dev maintenanceexceptions list,create,delete
{{ $acting }} * queueworker.dev maintenancepolicies list
{{ $acting }} * queueworker.dev nodeagents get,list,patch
operator * queueworker.dev maintenancerequests create,delete
operator {{ $own }} core secrets get {{ list (include "qw.redisSource" . | fromJson).name .Values.redis.caSecret | compact | join "," }}
operator {{ $own }} core services get
operator {{ $own }} core pods list
operator {{ $own }} core pods/portforward get,create
{{- if $live }}
worker,writer {{ $own }} core configmaps create,update,delete
{{- /* With these a writer claims the cluster, and takes it over from an install that is gone. */}}
writer kube-system coordination.k8s.io leases create
writer * coordination.k8s.io leases update queueworker-install,queueworker-writer
writer * core configmaps get queueworker-pause
writer * core namespaces get
writer * rbac.authorization.k8s.io clusterroles get
worker * queueworker.dev nodeagents get,patch,delete
writer * core nodes patch
writer {{ $own }} coordination.k8s.io leases create
worker default core events create
{{- end }}

{{- if dig "masters" "enabled" true $settings }}
{{- $group := dig "masters" "target" "apiVersion" "queueworker.dev/v1alpha1" $settings | splitList "/" | first }}
{{- $resource := dig "masters" "target" "resource" "controlplanes" $settings }}
{{- $name := dig "masters" "target" "name" "cluster" $settings }}
watcher,viewer * {{ $group }} {{ $resource }} list,watch {{ $name }}
{{- if $live }}
worker * {{ $group }} {{ $resource }},{{ $resource }}/status get,patch {{ $name }}
{{- end }}
{{- end }}

{{- $machinesAreElsewhere := or (dig "machines" "kubeconfig" "" (include "qw.settings" . | fromYaml)) (dig "machines" "context" "" $settings) }}
{{- if and (dig "machines" "enabled" true $settings) (not $machinesAreElsewhere) }}
{{- /* With these, `status` can hint at an API that is off. */}}
{{- range list "cluster.k8s.io" "cluster.x-k8s.io" "machine.openshift.io" }}
watcher * {{ . }} machines list
{{- end }}
{{- range dig "machines" "apis" (list "cluster.k8s.io/v1alpha1") $settings }}
watcher,viewer * {{ splitList "/" . | first }} machines list,watch
{{- if $live }}
worker * {{ splitList "/" . | first }} machines,machines/status get,patch
{{- end }}
{{- end }}
{{- end }}

{{- if dig "nodeConfig" "enabled" true $settings }}
worker * core nodes list
{{- range append (dig "nodeConfig" "namespaces" nil $settings | default (list "kube-system")) $own }}
worker,dashboard,viewer {{ . }} core configmaps get
{{- end }}
{{- if $live }}
worker {{ $own }} core configmaps patch queueworker-config-init
writer * core nodes/status patch
{{- end }}
{{- end }}

{{- /* A policy may be applied at any time, so what any policy needs is always granted. */}}
{{- $file := include "qw.maintenance" . | default "{}" | fromYaml }}
{{- if $file.Error }}{{ fail (printf "`maintenance` is not valid YAML (%s); `queueworker validate FILE` says where" $file.Error) }}{{ end }}
worker,writer * core nodes list
worker * queueworker.dev nodeagents,maintenancerequests,maintenanceexceptions,maintenancepolicies list
watcher * queueworker.dev maintenancerequests,maintenanceexceptions,maintenancepolicies list,watch
worker,dashboard,viewer * core pods list
worker,dashboard,viewer * policy poddisruptionbudgets list
worker,dashboard,viewer * storage.k8s.io volumeattachments list
worker,dashboard,viewer * core persistentvolumeclaims,persistentvolumes get
worker,viewer * apps daemonsets,deployments,replicasets,statefulsets get
worker,viewer kube-node-lease coordination.k8s.io leases get
{{- if $live }}
writer default core events create
worker * queueworker.dev maintenancerequests,maintenancepolicies get
worker * queueworker.dev maintenancerequests/status,maintenancepolicies/status patch
worker * core pods/eviction,events create
{{- if or .Values.rbac.forceEviction (contains "\"forceEviction\":true" (toJson .Values.policies)) }}
worker * core pods delete
{{- end }}
{{- if dig "maintenance" "conditions" false $settings }}
writer * core nodes/status patch
{{- end }}
{{- end }}
{{- range $kind := list "check" "trigger" "notify" }}
{{- $listed := get ($file.instances | default dict) $kind | default list }}
{{- range ternary $listed (list $listed) (kindIs "slice" $listed) }}
{{- $config := .config | default dict }}
{{- if and $live (eq .type "eviction") $config.forceEviction (ne (toString $config.forceEviction) "false") }}
worker * core pods delete
{{- end }}
{{- if and (has .type (list "stagger" "slackThread")) (not (contains "$" (print $config.leaseNamespace $config.leaseName $config.parallel))) }}
{{- $names := list }}
{{- range until (int ($config.parallel | default 1)) }}{{ $names = append $names (printf "%v-%d" $config.leaseName .) }}{{ end }}
{{- $holder := ternary "writer" "worker" (eq .type "stagger") }}
{{- $names = ternary (join "," $names) $config.leaseName (eq .type "stagger") }}
worker,writer,dashboard,viewer {{ $config.leaseNamespace }} coordination.k8s.io leases get {{ $names }}
{{- if $live }}
{{ $holder }} {{ $config.leaseNamespace }} coordination.k8s.io leases create
{{ $holder }} {{ $config.leaseNamespace }} coordination.k8s.io leases update {{ $names }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- range .Values.rbac.extraLeaseNamespaces }}
worker,writer,dashboard,viewer {{ . }} coordination.k8s.io leases get
{{- if $live }}
worker,writer {{ . }} coordination.k8s.io leases create,update
{{- end }}
{{- end }}
{{- end }}
