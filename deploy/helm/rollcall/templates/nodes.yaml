{{- if int .Values.replicas }}
{{- $scheme := include "rollcall.scheme" . }}
{{- $peered := include "rollcall.peered" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rollcall.labels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}-nodes
  replicas: {{ int .Values.replicas }}
  # A starting node waits for its peers, so they start together. Upgrades still go one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "rollcall.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rollcall.labels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "rollcall.selector" $ | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rollcall
          image: {{ printf "%s:%s" .Values.image.repository (toString .Values.image.tag) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --kubernetes
            - --config=/etc/rollcall/rollcall.yaml
            - --eureka-addr=:8761
            - --xds-addr=:18000
            - --node-name=$(POD_NAME)
            {{- if .Values.config.etcd }}
            - --advertise-url={{ $scheme }}://$(POD_NAME).{{ .Release.Name }}-nodes.{{ .Release.Namespace }}.svc:8761
            {{- else }}
            - --data-dir=/var/lib/rollcall
            {{- end }}
            {{- if $peered }}
            - --peer-password-file=/etc/rollcall-peer/token
            {{- range until (int .Values.replicas) }}
            - --peer={{ $scheme }}://{{ $.Values.peer.credential }}@{{ $.Release.Name }}-{{ . }}.{{ $.Release.Name }}-nodes.{{ $.Release.Namespace }}.svc:8761/eureka/
            {{- end }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: eureka, containerPort: 8761}
            - {name: xds, containerPort: 18000}
          livenessProbe:
            httpGet: {path: /healthz, port: eureka, scheme: {{ upper $scheme }}}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: eureka, scheme: {{ upper $scheme }}}
            periodSeconds: 2
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/rollcall, readOnly: true}
            {{- if not .Values.config.etcd }}
            - {name: data, mountPath: /var/lib/rollcall}
            {{- end }}
            {{- if $peered }}
            - {name: peer, mountPath: /etc/rollcall-peer, readOnly: true}
            {{- end }}
            {{- range $i, $secret := .Values.secrets }}
            - {name: secret-{{ $i }}, mountPath: /etc/rollcall-secrets/{{ $secret }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          secret: {secretName: {{ .Release.Name }}-config}
        {{- if $peered }}
        - name: peer
          secret: {secretName: {{ required "peer.secret must name a Secret with the peers' token, since replicas is above 1" .Values.peer.secret | quote }}}
        {{- end }}
        {{- range $i, $secret := .Values.secrets }}
        - name: secret-{{ $i }}
          secret: {secretName: {{ $secret | quote }}}
        {{- end }}
  {{- if not .Values.config.etcd }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size | quote }}}
  {{- end }}
{{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rollcall.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "rollcall.selector" . | nindent 6 }}
{{- end }}
