apiVersion: v2
name: rollcall
description: A Eureka server and an xDS control plane, as one node or a cluster
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.26.0-0"
