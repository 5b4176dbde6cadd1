version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    # The import rules of docs/architecture.md. depguard sees only direct imports, so a rule that must hold
    # for indirect ones too names a set of packages which may import nothing of Rollcall's but each other.
    depguard:
      rules:
        nothing-imports-cmd:
          list-mode: lax
          deny:
            - pkg: github.com/rollcall-mesh/rollcall/cmd
              desc: cmd is flags in, text out; move what is shared to internal
        only-cmd-imports-server:
          list-mode: lax
          files: ["$all", "!${base-path}/cmd/**"]
          deny:
            - pkg: github.com/rollcall-mesh/rollcall/internal/server
              desc: server only wires the parts together
        only-server-imports-a-backend:
          list-mode: lax
          files: ["$all", "!$test", "!${base-path}/internal/server/**"]
          deny:
            - pkg: github.com/rollcall-mesh/rollcall/registry/backend/
              desc: use registry.Backend; this holds between backends too
        registry-core:
          list-mode: lax
          files:
            - "!$test"
            - ${base-path}/registry/*.go
            - ${base-path}/internal/quota/**
            - ${base-path}/internal/readiness/**
            - ${base-path}/internal/wait/**
            - ${base-path}/internal/workload/**
          allow:
            - github.com/rollcall-mesh/rollcall/internal/quota$
            - github.com/rollcall-mesh/rollcall/internal/readiness$
            - github.com/rollcall-mesh/rollcall/internal/wait$
            - github.com/rollcall-mesh/rollcall/internal/workload$
          deny:
            - { pkg: net/http, desc: the registry's core knows no HTTP }
            - { pkg: github.com/envoyproxy/, desc: the registry's core knows no Envoy }
            - { pkg: go.etcd.io/, desc: the registry's core knows no storage }
            - { pkg: github.com/rollcall-mesh/rollcall/, desc: "the registry's core knows no HTTP, Envoy or storage" }
        xds-and-snapshot:
          list-mode: lax
          files:
            - "!$test"
            - ${base-path}/xds/**
            - ${base-path}/snapshot/**
            - ${base-path}/internal/quota/**
            - ${base-path}/internal/wait/**
            - ${base-path}/internal/workload/**
          allow:
            - github.com/rollcall-mesh/rollcall/internal/quota$
            - github.com/rollcall-mesh/rollcall/internal/wait$
            - github.com/rollcall-mesh/rollcall/internal/workload$
            - github.com/rollcall-mesh/rollcall/snapshot
          deny:
            - pkg: github.com/rollcall-mesh/rollcall/
              desc: xds and the snapshot builders take neutral workloads, and must not reach the registry
        auth:
          list-mode: lax
          files: ["!$test", "${base-path}/internal/auth/**"]
          deny:
            - pkg: github.com/rollcall-mesh/rollcall/registry/eureka
              desc: server adapts auth to the Eureka API
        config:
          list-mode: lax
          files:
            - "!$test"
            - ${base-path}/internal/config/**
            - ${base-path}/internal/auth/access/**
            - ${base-path}/internal/workload/**
            - ${base-path}/registry/eureka/serviceurl/**
            - ${base-path}/snapshot/*.go
            - ${base-path}/snapshot/address/**
            - ${base-path}/snapshot/policy/**
          allow:
            - github.com/rollcall-mesh/rollcall/internal/auth/access$
            - github.com/rollcall-mesh/rollcall/internal/config/strict$
            - github.com/rollcall-mesh/rollcall/internal/workload$
            - github.com/rollcall-mesh/rollcall/registry/eureka/serviceurl$
            - github.com/rollcall-mesh/rollcall/snapshot$
            - github.com/rollcall-mesh/rollcall/snapshot/address$
            - github.com/rollcall-mesh/rollcall/snapshot/policy$
          deny:
            - pkg: github.com/rollcall-mesh/rollcall/
              desc: config imports no package that runs anything
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
