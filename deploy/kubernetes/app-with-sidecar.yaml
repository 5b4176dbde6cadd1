# A Spring application with Envoy as a native sidecar (Kubernetes 1.29 or later): ready before the application starts,
# and stopped after it. It needs a Secret named checkout that holds the token of the credential named checkout.
# The application reads the view named mesh, which lists the sidecar in place of each service that the view names.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      enableServiceLinks: false
      initContainers:
        - name: bootstrap
          image: rollcall:dev
          command:
            - sh
            - -c
            - rollcall bootstrap --name checkout --id "$HOSTNAME" --views mesh --xds-addr rollcall:18000 --token-env TOKEN > /bootstrap/envoy.yaml
          volumeMounts: &bootstrap
            - {name: bootstrap, mountPath: /bootstrap}
        - name: envoy
          image: envoyproxy/envoy:v1.40.2
          restartPolicy: Always
          command: [envoy, -c, /bootstrap/envoy.yaml, --concurrency, "2", --disable-hot-restart]
          env:
            - &token
              name: TOKEN
              valueFrom:
                secretKeyRef: {name: checkout, key: token}
          # The admin port is on loopback, where the kubelet's own HTTP probe cannot reach it.
          startupProbe:
            exec:
              command:
                - bash
                - -c
                - 'exec 3<>/dev/tcp/127.0.0.1/9901; printf "GET /ready HTTP/1.1\r\nHost: admin\r\n\r\n" >&3; head -n 1 <&3 | grep -q " 200 "'
            periodSeconds: 1
            failureThreshold: 180
          securityContext:
            runAsUser: 101
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: *bootstrap
      containers:
        - name: checkout
          image: checkout:dev
          env:
            - *token
            # A variable of its own would set defaultzone, in lower case, which Spring ignores.
            - name: SPRING_APPLICATION_JSON
              value: '{"eureka.client.serviceUrl.defaultZone": "http://checkout:$(TOKEN)@rollcall:8761/views/mesh/eureka/"}'
            - {name: EUREKA_INSTANCE_PREFERIPADDRESS, value: "true"}
      volumes:
        - name: bootstrap
          emptyDir: {}
