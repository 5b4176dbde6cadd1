{{- if int .Values.replicas }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rollcall.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "rollcall.selector" . | nindent 4 }}
  # A node that is warming up is not ready, and needs the fleet's registrations to become so.
  publishNotReadyAddresses: true
  ports:
    - {name: eureka, port: 8761}
    - {name: xds, port: 18000, appProtocol: grpc}
---
# This gives each node a name of its own.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-nodes
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rollcall.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "rollcall.selector" . | nindent 4 }}
  publishNotReadyAddresses: true
  ports:
    - {name: eureka, port: 8761}
    - {name: xds, port: 18000, appProtocol: grpc}
{{- end }}
