image:
  repository: rollcall
  tag: dev
  pullPolicy: IfNotPresent
  pullSecrets: []

# More than 1 makes the nodes peers, unless config has etcd. 0 installs only the service account and its roles,
# for nodes that run outside the cluster.
replicas: 1

# Any keys of Rollcall's config file. It needs access, which `rollcall credential` prints.
config: {}

# The config file's namespaces. Each gets a Role with just the rights that it needs. With none, annotated Services
# of the release's own namespace are imported.
namespaces: {}

# How peers prove themselves to each other: a credential of config.access that has the peer role,
# and a Secret whose key `token` holds its token.
peer:
  credential: nodes
  secret: ""

service:
  # Use LoadBalancer, with your cloud's annotation for an internal one, if VMs call this Service.
  type: ClusterIP
  annotations: {}

# Each node's volume. Nodes on etcd have none.
storage:
  size: 1Gi
  className: ""

resources:
  requests: {cpu: 250m, memory: 256Mi}

# Secrets to mount at /etc/rollcall-secrets/NAME, such as the certificates that config names.
secrets: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
