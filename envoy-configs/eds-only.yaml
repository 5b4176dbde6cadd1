# Your own Envoy configuration, with only the endpoints of a cluster from Rollcall.
node:
  id: "eds-only"
  cluster: "eds-only"

# Anyone who can reach the admin port can stop the proxy. Keep it on loopback.
admin:
  address:
    socket_address: {address: 127.0.0.1, port_value: 9901}

static_resources:
  listeners:
    - name: "orders"
      address:
        socket_address: {address: "127.0.0.1", port_value: 15001}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: egress
                route_config:
                  virtual_hosts:
                    - name: any
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route:
                            cluster: "orders"
                            # An instance that has crashed stays listed until its lease ends.
                            retry_policy:
                              retry_on: "connect-failure,refused-stream"
                              num_retries: 10
                              host_selection_retry_max_attempts: 1000
                              retry_host_predicate:
                                - name: envoy.retry_host_predicates.previous_hosts
                                  typed_config:
                                    "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    # The cluster's name is the service's, in lower case.
    - name: "orders"
      type: EDS
      connect_timeout: 1s
      # Envoy's own limit is 3 retries at a time.
      circuit_breakers: {thresholds: [{max_retries: 1024}]}
      # A slow or frozen instance has requests in progress, and so gets few more.
      lb_policy: LEAST_REQUEST
      least_request_lb_config: {choice_count: 6}
      common_lb_config: {healthy_panic_threshold: {value: 1}, update_merge_window: 0s}
      outlier_detection:
        split_external_local_origin_errors: true
        consecutive_local_origin_failure: 2
        consecutive_5xx: 5
        enforcing_success_rate: 0
        enforcing_local_origin_success_rate: 0
        max_ejection_percent: 50
        base_ejection_time: 10s
        max_ejection_time: 60s
        successful_active_health_check_uneject_host: false
      # If you add health checks, an instance that cancels still leaves at once.
      ignore_health_on_host_removal: true
      # Linux's TCP_USER_TIMEOUT ends the connections to a machine that has vanished.
      upstream_bind_config: {socket_options: [{level: 6, name: 18, int_value: 20000}]}
      eds_cluster_config:
        eds_config:
          api_config_source:
            api_type: DELTA_GRPC
            set_node_on_first_message_only: true
            grpc_services:
              - envoy_grpc:
                  cluster_name: Rollcall
                  retry_policy:
                    retry_back_off: {base_interval: 0.25s, max_interval: 4s}
      # Secure ports must get no plain text. No certificate has this hash: docs/xds.md shows how to trust yours.
      transport_socket_matches:
        - name: tls
          match: {transport: tls}
          transport_socket:
            name: envoy.transport_sockets.tls
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
              common_tls_context:
                tls_params: {tls_maximum_protocol_version: TLSv1_3}
                validation_context: {verify_certificate_hash: ["0000000000000000000000000000000000000000000000000000000000000000"]}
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
