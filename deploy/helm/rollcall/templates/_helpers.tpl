{{- define "rollcall.selector" -}}
app.kubernetes.io/name: rollcall
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rollcall.labels" -}}
{{ include "rollcall.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The config file and the roles are both made from this, so that they cannot disagree. */}}
{{- define "rollcall.namespaces" -}}
{{- if .Values.config.namespaces }}
{{- fail "move config.namespaces to namespaces, from which the roles are made" }}
{{- end }}
{{- .Values.namespaces | default (dict .Release.Namespace (dict "names" (list "*"))) | toYaml }}
{{- end }}

{{- define "rollcall.peered" -}}
{{- if and (gt (int .Values.replicas) 1) (not .Values.config.etcd) }}true{{ end }}
{{- end }}

{{- define "rollcall.scheme" -}}
{{- if get .Values.config "tls-cert" }}https{{ else }}http{{ end }}
{{- end }}
