# Prometheus alert rules for Rollcall. The first expects the scrape job to be named rollcall.
groups:
  - name: rollcall
    rules:
      - alert: RollcallDown
        expr: up{job="rollcall"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The node does not answer scrapes. Its proxies keep what they have, or move to another node.
      - alert: RollcallNotReady
        expr: rollcall_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The node withholds reads and xDS. Run rollcall status for the reason.
      - alert: RollcallStoreFailing
        expr: rollcall_store_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Changes are not reaching the disk, and a restart would lose them. Check the data directory's free space, and that its disk responds.
      - alert: RollcallSelfPreservation
        expr: rollcall_self_preservation_active == 1 or sum without (reason) (rollcall_self_preservation_held_leases) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Many leases have fallen silent. If the instances are dead, and not cut off, run rollcall release.
      - alert: RollcallServiceWithoutEndpoints
        expr: rollcall_services_without_endpoints > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A service has instances and none gets traffic. Run rollcall instances --only unrouted.
      - alert: RollcallServiceWithoutInstances
        expr: rollcall_services_without_instances > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A service has no instance, so proxies answer 503. Run rollcall services.
      - alert: RollcallEmptySubset
        expr: rollcall_empty_subsets > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A route leads to a subset with no instance. Its requests go to the service's other instances, or fail if subset-fallback is false. Run rollcall status.
      - alert: RollcallConfigNotInForce
        expr: rollcall_config_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A file has a mistake, so its last good version is in force. Run rollcall status.
      - alert: RollcallProxyRejecting
        expr: rollcall_xds_proxies{state="rejecting"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A proxy rejects its configuration. Run rollcall proxies --state rejecting.
      - alert: RollcallCertificateExpiring
        expr: rollcall_identity_certificates_expiring > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A sidecar has not renewed its certificate, and its calls will fail when that expires. Run rollcall identity status.
      - alert: RollcallIssuerExpiring
        expr: rollcall_identity_issuer_expiring == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The certificate in issuer-cert is near its end, and no sidecar's certificate can outlast it. Replace the files.
      - alert: RollcallIdentityProblem
        expr: rollcall_identity_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node cannot issue certificates, load its issuer or fetch a region's roots. Run rollcall status.
      - alert: RollcallSlowPushes
        expr: histogram_quantile(0.99, rate(rollcall_xds_acknowledgement_seconds_bucket{type="EDS"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Endpoint changes take over a second to be acknowledged. Run rollcall proxies --state behind.
      - alert: RollcallMassExpiry
        expr: sum without (kind) (increase(rollcall_events_total{kind="expired"}[10m])) > 10 + 0.1 * sum without (status) (rollcall_instances)
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the leases ran out in ten minutes. Run rollcall events --search expired.
      - alert: RollcallOutOfSync
        expr: rollcall_cluster_in_sync == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The node cannot reach etcd or the mirrored server, and serves what it last knew.
      - alert: RollcallRegionStale
        expr: rollcall_regions{state="stale"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node cannot follow another region, and serves what it last knew of it. Run rollcall status.
      - alert: RollcallMemberUnhealthy
        expr: rollcall_cluster_members{state="unhealthy"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node cannot reach another member, or their clocks differ. Run rollcall status.
      - alert: RollcallPolicyDiffers
        expr: rollcall_cluster_policy_mismatches > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Nodes have different policies, so a proxy's configuration depends on which one it reaches.
  # These need /metrics/traffic to be scraped on every node.
  - name: rollcall-traffic
    rules:
      - alert: RollcallCallsFailing
        expr: |
          sum by (service) (rate(rollcall_traffic_calls_total{outcome!="ok"}[5m]))
            > 0.05 * sum by (service) (rate(rollcall_traffic_calls_total[5m]))
          and sum by (service) (increase(rollcall_traffic_calls_total{outcome!="ok"}[5m])) >= 10
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of a service's calls fail. Run rollcall traffic for the cause.
      - alert: RollcallVersionFailing
        expr: |
          sum by (service, version) (rate(rollcall_traffic_attempts_total{outcome!="ok", version!=""}[5m]))
            > 0.5 * sum by (service, version) (rate(rollcall_traffic_attempts_total[5m]))
          and sum by (service, version) (increase(rollcall_traffic_attempts_total{outcome!="ok"}[5m])) >= 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most attempts on one version fail, though retries may hide that. Run rollcall traffic --by version.
      - alert: RollcallInstanceAvoided
        expr: max by (service) (max_over_time(rollcall_traffic_suspects{treatment="avoided"}[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An instance keeps failing or lagging while its siblings do not. Run rollcall traffic SERVICE --by instance.
