apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rollcall.labels" . | nindent 4 }}
{{- $owner := get .Values.config "kubernetes-owner" | default "rollcall" }}
{{- $role := printf "%s.%s" .Release.Name .Release.Namespace }}
{{- range $namespace, $rules := include "rollcall.namespaces" . | fromYaml }}
{{- $rules = $rules | default dict }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role | quote }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "rollcall.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  {{- if $rules.names }}
  # For their labels. Rollcall asks for nothing but metadata.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- end }}
  {{- /* An empty publish keeps these rights, so that Rollcall can delete what it had published. */}}
  {{- if hasKey $rules "publish" }}
  - {apiGroups: [""], resources: [services], verbs: [create, patch, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [create, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, patch], resourceNames: [{{ printf "%s-publisher" $owner | quote }}]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role | quote }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "rollcall.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name | quote }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
