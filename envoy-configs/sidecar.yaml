# An Envoy sidecar that gets all its configuration from Rollcall.
node:
  id: &node-id "sidecar"
  cluster: &node-cluster "sidecar"
  metadata:
    rollcall.role: sidecar
    rollcall.address: "127.0.0.1"
    rollcall.port: 15001
    envoy.traffic-reports: true
    # Set the admin port here, so that calls which pass through the sidecar are kept from it.
    envoy.admin-port: &admin-port 9901

# Anyone who can reach the admin port can stop the proxy. Keep it on loopback.
admin:
  address:
    socket_address: {address: 127.0.0.1, port_value: *admin-port }

dynamic_resources:
  ads_config:
    api_type: DELTA_GRPC
    set_node_on_first_message_only: true
    grpc_services:
      - envoy_grpc:
          cluster_name: Rollcall
          retry_policy:
            retry_back_off: {base_interval: 0.25s, max_interval: 4s}
  # With no timeout, Envoy is not ready until it has a configuration.
  cds_config: {ads: {}, initial_fetch_timeout: 0s}
  lds_config: {ads: {}, initial_fetch_timeout: 0s}

static_resources:
  clusters:
    # The capital letter keeps this name apart from those of services.
    - name: Rollcall
      type: STATIC
      connect_timeout: 2s
      # A frozen server still accepts connections, so one that has failed a stream is passed over for the next try.
      outlier_detection: {consecutive_5xx: 1, max_ejection_percent: 100, interval: 5s, base_ejection_time: 5s, max_ejection_time: 5s}
      common_lb_config: {healthy_panic_threshold: {value: 1}}
      load_assignment:
        cluster_name: Rollcall
        endpoints:
          # Each new connection goes to the next server.
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: "127.0.0.1", port_value: 18000}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              connection_keepalive: {interval: 15s, timeout: 10s}

# A service that is never called costs less memory.
deferred_stat_options: {enable_deferred_creation_stats: true}
cluster_manager:
  enable_deferred_cluster_creation: true
  # Envoy 1.36 reports its traffic this way, and later versions through the sink below.
  load_stats_config:
    api_type: GRPC
    grpc_services: [{envoy_grpc: {cluster_name: Rollcall}}]

stats_eviction_interval: 60s
stats_sinks:
  - name: envoy.stat_sinks.open_telemetry
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.stat_sinks.open_telemetry.v3.SinkConfig
      grpc_service:
        envoy_grpc: {cluster_name: Rollcall}
        timeout: 10s
        retry_policy: {retry_on: connect-failure, num_retries: 4}
        initial_metadata:
          - {key: rollcall-node, value: *node-id}
          - {key: rollcall-cluster, value: *node-cluster}
      report_counters_as_deltas: true
      report_histograms_as_deltas: true
      emit_tags_as_attributes: false
      use_tag_extracted_name: false
      # Envoy 1.36 cannot drop the statistics that Rollcall has no use for, so they are summed into one.
      custom_metric_conversions:
        matcher_list:
          matchers:
            - predicate:
                not_matcher:
                  single_predicate:
                    value_match: {prefix: rollcall.}
                    input:
                      name: name
                      typed_config:
                        "@type": type.googleapis.com/envoy.extensions.matching.common_inputs.stats.v3.StatFullNameMatchInput
              on_match:
                action:
                  name: other
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.stat_sinks.open_telemetry.v3.SinkConfig.ConversionAction
                    metric_name: other

overload_manager:
  refresh_interval: 0.1s
  actions:
    - name: envoy.overload_actions.shrink_heap
      triggers: [{name: envoy.resource_monitors.fixed_heap, threshold: {value: 0.8}}]
    - name: envoy.overload_actions.stop_accepting_requests
      triggers: [{name: envoy.resource_monitors.fixed_heap, threshold: {value: 0.95}}]
  resource_monitors:
    # Near this much heap, 1 GiB, new requests get a 503. Bodies that are kept for retries count towards it.
    - name: envoy.resource_monitors.fixed_heap
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig
        max_heap_size_bytes: 1073741824
    - name: envoy.resource_monitors.global_downstream_max_connections
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
        max_active_downstream_connections: 100000
