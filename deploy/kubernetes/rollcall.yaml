# One Rollcall node with a volume. It needs a Secret named rollcall that holds rollcall.yaml, with credentials and the view.
apiVersion: v1
kind: Service
metadata:
  name: rollcall
spec:
  selector: {app: rollcall}
  # A node that is warming up is not ready, and needs the fleet's registrations to become so.
  publishNotReadyAddresses: true
  ports:
    - {name: eureka, port: 8761}
    - {name: xds, port: 18000, appProtocol: grpc}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rollcall
spec:
  serviceName: rollcall
  # For more than one, give the nodes --etcd and drop the volume.
  replicas: 1
  selector:
    matchLabels: {app: rollcall}
  template:
    metadata:
      labels: {app: rollcall}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rollcall
          image: rollcall:dev
          args: [serve, "--eureka-addr=:8761", "--xds-addr=:18000", --config=/etc/rollcall/rollcall.yaml]
          ports:
            - {name: eureka, containerPort: 8761}
            - {name: xds, containerPort: 18000}
          livenessProbe:
            httpGet: {path: /healthz, port: eureka}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: eureka}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rollcall}
            - {name: config, mountPath: /etc/rollcall, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: rollcall}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
