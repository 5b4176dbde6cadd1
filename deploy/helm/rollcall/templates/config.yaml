{{- if int .Values.replicas }}
{{- if not (or .Values.config.access (get .Values.config "allow-anonymous")) }}
{{- fail "config.access needs a credential, since the nodes listen beyond loopback; `rollcall credential` prints one" }}
{{- end }}
# Nodes reload this in place. It is a Secret because a setting or a policy may hold a password.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rollcall.labels" . | nindent 4 }}
data:
  rollcall.yaml: {{ set (deepCopy .Values.config) "namespaces" (include "rollcall.namespaces" . | fromYaml) | toYaml | b64enc }}
{{- end }}
