name: rollcall
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: net
maintainer: Rollcall maintainers
description: Eureka server and xDS control plane for Envoy and gRPC
license: Apache-2.0
depends: [adduser]
contents:
  - {src: "${BINARY}", dst: /usr/bin/rollcall, expand: true}
  - {src: deploy/packaging/rollcall.service, dst: /usr/lib/systemd/system/rollcall.service}
  - {src: deploy/packaging/rollcall.yaml, dst: /etc/rollcall/rollcall.yaml, type: config}
  - {dst: /etc/rollcall/policy.d, type: dir}
  - {src: envoy-configs/*, dst: /usr/share/doc/rollcall/envoy-configs}
  - {src: deploy/envoy-sidecar.service, dst: /usr/share/doc/rollcall/envoy-sidecar.service}
  - {src: LICENSE, dst: /usr/share/doc/rollcall/copyright}
scripts:
  postinstall: deploy/packaging/postinst
  preremove: deploy/packaging/prerm
