rule_files: [../../../../deploy/monitoring/alerts.yaml]
tests:
  - name: a healthy node, with a warm-up, a deployment and a policy rollout
    interval: 1m
    input_series:
      - {series: 'up{job="rollcall"}', values: 1x20}
      - {series: 'rollcall_ready{job="rollcall"}', values: 0 0 1x18}
      - {series: 'rollcall_store_healthy{job="rollcall"}', values: 1x20}
      - {series: 'rollcall_self_preservation_active{job="rollcall"}', values: 0x20}
      - {series: 'rollcall_self_preservation_held_leases{job="rollcall", reason="few-renewing"}', values: 0x20}
      - {series: 'rollcall_services_without_endpoints{job="rollcall"}', values: 0x13 1 1 0x5}
      - {series: 'rollcall_empty_subsets{job="rollcall"}', values: 0x13 1 1 0x5}
      - {series: 'rollcall_config_problems{job="rollcall"}', values: 0x20}
      - {series: 'rollcall_xds_proxies{job="rollcall", state="rejecting"}', values: 0x20}
      - {series: 'rollcall_xds_acknowledgement_seconds_bucket{job="rollcall", type="EDS", le="0.512"}', values: 0+10x20}
      - {series: 'rollcall_xds_acknowledgement_seconds_bucket{job="rollcall", type="EDS", le="4.096"}', values: 0+10x20}
      - {series: 'rollcall_xds_acknowledgement_seconds_bucket{job="rollcall", type="EDS", le="+Inf"}', values: 0+10x20}
      - {series: 'rollcall_instances{job="rollcall", status="UP"}', values: 100x20}
      - {series: 'rollcall_events_total{job="rollcall", kind="expired"}', values: 0+1x20}
      - {series: 'rollcall_cluster_in_sync{job="rollcall"}', values: 1x20}
      - {series: 'rollcall_cluster_members{job="rollcall", state="unhealthy"}', values: 0x20}
      - {series: 'rollcall_cluster_policy_mismatches{job="rollcall"}', values: 0x10 1x9}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 1m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 15m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 19m, exp_samples: []}
  - name: a node with every fault
    interval: 1m
    input_series:
      - {series: 'up{job="rollcall"}', values: 0x20}
      - {series: 'rollcall_ready{job="rollcall"}', values: 0x20}
      - {series: 'rollcall_store_healthy{job="rollcall"}', values: 0x20}
      - {series: 'rollcall_self_preservation_active{job="rollcall"}', values: 0x20}
      - {series: 'rollcall_self_preservation_held_leases{job="rollcall", reason="few-renewing"}', values: 12x20}
      - {series: 'rollcall_services_without_endpoints{job="rollcall"}', values: 1x20}
      - {series: 'rollcall_services_without_instances{job="rollcall"}', values: 1x20}
      - {series: 'rollcall_empty_subsets{job="rollcall"}', values: 1x20}
      - {series: 'rollcall_config_problems{job="rollcall"}', values: 1x20}
      - {series: 'rollcall_xds_proxies{job="rollcall", state="rejecting"}', values: 1x20}
      - {series: 'rollcall_xds_acknowledgement_seconds_bucket{job="rollcall", type="EDS", le="0.512"}', values: 0+1x20}
      - {series: 'rollcall_xds_acknowledgement_seconds_bucket{job="rollcall", type="EDS", le="4.096"}', values: 0+10x20}
      - {series: 'rollcall_xds_acknowledgement_seconds_bucket{job="rollcall", type="EDS", le="+Inf"}', values: 0+10x20}
      - {series: 'rollcall_instances{job="rollcall", status="UP"}', values: 100x20}
      - {series: 'rollcall_events_total{job="rollcall", kind="expired"}', values: 0+5x20}
      - {series: 'rollcall_cluster_in_sync{job="rollcall"}', values: 0x20}
      - {series: 'rollcall_cluster_members{job="rollcall", state="unhealthy"}', values: 1x20}
      - {series: 'rollcall_cluster_policy_mismatches{job="rollcall"}', values: 1x20}
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="RollcallDown"}', value: 1}
          - {labels: '{alertname="RollcallNotReady"}', value: 1}
          - {labels: '{alertname="RollcallStoreFailing"}', value: 1}
          - {labels: '{alertname="RollcallSelfPreservation"}', value: 1}
          - {labels: '{alertname="RollcallServiceWithoutEndpoints"}', value: 1}
          - {labels: '{alertname="RollcallServiceWithoutInstances"}', value: 1}
          - {labels: '{alertname="RollcallEmptySubset"}', value: 1}
          - {labels: '{alertname="RollcallConfigNotInForce"}', value: 1}
          - {labels: '{alertname="RollcallProxyRejecting"}', value: 1}
          - {labels: '{alertname="RollcallSlowPushes"}', value: 1}
          - {labels: '{alertname="RollcallMassExpiry"}', value: 1}
          - {labels: '{alertname="RollcallOutOfSync"}', value: 1}
          - {labels: '{alertname="RollcallMemberUnhealthy"}', value: 1}
          - {labels: '{alertname="RollcallPolicyDiffers"}', value: 1}
  - name: a version that fails behind retries, a service that fails, and one with a rare failure
    interval: 1m
    input_series:
      - {series: 'rollcall_traffic_calls_total{service="orders", outcome="ok"}', values: 0+100x20}
      - {series: 'rollcall_traffic_attempts_total{service="orders", version="v1", outcome="ok"}', values: 0+100x20}
      - {series: 'rollcall_traffic_attempts_total{service="orders", version="v2", outcome="application"}', values: 0+5x20}
      - {series: 'rollcall_traffic_calls_total{service="cart", outcome="ok"}', values: 0+100x20}
      - {series: 'rollcall_traffic_calls_total{service="cart", outcome="timed-out"}', values: 0+10x20}
      - {series: 'rollcall_traffic_calls_total{service="quiet", outcome="refused"}', values: 0+1x20}
      - {series: 'rollcall_traffic_suspects{service="cart", treatment="avoided"}', values: 1x20}
      - {series: 'rollcall_traffic_suspects{service="quiet", treatment="checked"}', values: 1x20}
    promql_expr_test:
      - expr: 'count by (alertname, service) (ALERTS{alertstate="firing"})'
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="RollcallVersionFailing", service="orders"}', value: 1}
          - {labels: '{alertname="RollcallCallsFailing", service="cart"}', value: 1}
          - {labels: '{alertname="RollcallInstanceAvoided", service="cart"}', value: 1}
