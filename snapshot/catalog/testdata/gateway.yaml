'@type': type.googleapis.com/envoy.config.listener.v3.Listener
name: gateway
address:
  socket_address:
    address: 127.0.0.1
    port_value: 8080
filter_chains:
  - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: gateway
          rds:
            config_source:
              ads: {}
              resource_api_version: V3
            route_config_name: gateway/tls
          http_filters:
            - name: capture-port
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
                request_rules:
                  - header: :authority
                    on_header_present:
                      metadata_namespace: rollcall
                      key: port
                      regex_value_rewrite:
                        pattern:
                          regex: ^(?:.*:(\d+)|\C*)$
                        substitution: \1
            - name: envoy.filters.http.fault
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
              disabled: true
            - name: envoy.filters.http.header_to_metadata
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
              disabled: true
            - name: envoy.filters.http.stateful_session
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.filters.http.stateful_session.v3.StatefulSession
              disabled: true
            - name: envoy.filters.http.router
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                upstream_log:
                  - name: envoy.access_loggers.tcp_grpc
                    filter:
                      response_flag_filter:
                        flags:
                          - UF
                    typed_config:
                      '@type': type.googleapis.com/envoy.extensions.access_loggers.grpc.v3.TcpGrpcAccessLogConfig
                      common_config:
                        log_name: unanswered
                        grpc_service:
                          envoy_grpc:
                            cluster_name: Rollcall
                        transport_api_version: V3
                        buffer_flush_interval: 60s
                        buffer_size_bytes: 0
                        custom_tags:
                          - tag: content-type
                            request_header:
                              name: content-type
                suppress_envoy_headers: true
          common_http_protocol_options:
            idle_timeout: 300s
            max_headers_count: 1000
          http_protocol_options:
            accept_http_10: true
            header_key_format:
              stateful_formatter:
                name: preserve_case
                typed_config:
                  '@type': type.googleapis.com/envoy.extensions.http.header_formatters.preserve_case.v3.PreserveCaseFormatterConfig
                  forward_reason_phrase: true
            ignore_http_11_upgrade:
              - prefix: TLS/
          server_header_transformation: PASS_THROUGH
          scheme_header_transformation:
            match_upstream: true
          max_request_headers_kb: 128
          request_headers_timeout: 30s
          access_log:
            - name: envoy.access_loggers.tcp_grpc
              filter:
                and_filter:
                  filters:
                    - duration_filter:
                        comparison:
                          op: GE
                          value:
                            default_value: 250
                    - or_filter:
                        filters:
                          - response_flag_filter:
                              flags:
                                - UT
                          - status_code_filter:
                              comparison:
                                value: {}
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.access_loggers.grpc.v3.TcpGrpcAccessLogConfig
                common_config:
                  log_name: unanswered
                  grpc_service:
                    envoy_grpc:
                      cluster_name: Rollcall
                  transport_api_version: V3
                  buffer_flush_interval: 60s
                  buffer_size_bytes: 0
                  custom_tags:
                    - tag: content-type
                      request_header:
                        name: content-type
          use_remote_address: true
          proxy_100_continue: true
          upgrade_configs:
            - upgrade_type: websocket
          normalize_path: true
          merge_slashes: true
          path_with_escaped_slashes_action: REJECT_REQUEST
          request_id_extension:
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.request_id.uuid.v3.UuidRequestIdConfig
              pack_trace_reason: false
              use_request_id_for_trace_sampling: false
          local_reply_config:
            mappers:
              - filter:
                  response_flag_filter:
                    flags:
                      - NR
                      - NC
                status_code: 404
                body:
                  inline_string: |
                    not found
          strip_trailing_host_dot: true
    transport_socket:
      name: envoy.transport_sockets.tls
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
        common_tls_context:
          tls_certificate_sds_secret_configs:
            - name: certificate/1ac0eaec74241598
              sds_config:
                ads: {}
                resource_api_version: V3
          alpn_protocols:
            - h2
            - http/1.1
        require_client_certificate: false
  - filter_chain_match:
      transport_protocol: none
    transport_socket:
      name: envoy.transport_sockets.tls
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
        common_tls_context:
          tls_certificates:
            - certificate_chain:
                filename: /etc/edge/cert.pem
              private_key:
                filename: /etc/edge/key.pem
        require_client_certificate: false
    name: check-files
per_connection_buffer_limit_bytes: 32768
enable_reuse_port: false
---
'@type': type.googleapis.com/envoy.config.route.v3.RouteConfiguration
name: gateway/tls
virtual_hosts:
  - name: '*'
    domains:
      - '*'
    routes:
      - match:
          prefix: /
          headers:
            - name: x-rollcall-hops
              string_match:
                prefix: xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
        direct_response:
          status: 508
          body:
            inline_string: |
              this request is going round in a loop; is an instance registered at a proxy's own address?
      - match:
          safe_regex:
            regex: (?i)\C*(/|%2f|%5c)\.\.((;|(/|%2f|%5c))\C*)?
          headers:
            - name: :path
              string_match:
                prefix: /
        direct_response:
          status: 404
          body:
            inline_string: |
              not found
      - match:
          safe_regex:
            regex: (?i)\C*(/|%2f|%5c)actuator([/;%.]\C*)?
          headers:
            - name: :path
              string_match:
                prefix: /orders/
        direct_response:
          status: 404
          body:
            inline_string: |
              not found
      - match:
          prefix: /orders/
        route:
          cluster: orders
          prefix_rewrite: /
          timeout: 0s
          idle_timeout: 3600s
          retry_policy:
            retry_on: connect-failure,refused-stream,reset-before-request
            num_retries: 10
            retry_priority:
              name: envoy.retry_priorities.previous_priorities
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.retry.priority.previous_priorities.v3.PreviousPrioritiesConfig
                update_frequency: 1
            retry_host_predicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typed_config:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            host_selection_retry_max_attempts: "1000"
            retry_back_off:
              base_interval: 0.001s
              max_interval: 0.020s
        request_headers_to_add:
          - header:
              key: x-forwarded-prefix
              value: /orders
            append_action: OVERWRITE_IF_EXISTS_OR_ADD
        request_headers_to_remove:
          - x-forwarded-prefix
        request_body_buffer_limit: "1048576"
      - match:
          path: /orders
        route:
          cluster: orders
          prefix_rewrite: /
          timeout: 0s
          idle_timeout: 3600s
          retry_policy:
            retry_on: connect-failure,refused-stream,reset-before-request
            num_retries: 10
            retry_priority:
              name: envoy.retry_priorities.previous_priorities
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.retry.priority.previous_priorities.v3.PreviousPrioritiesConfig
                update_frequency: 1
            retry_host_predicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typed_config:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
            host_selection_retry_max_attempts: "1000"
            retry_back_off:
              base_interval: 0.001s
              max_interval: 0.020s
        request_headers_to_add:
          - header:
              key: x-forwarded-prefix
              value: /orders
            append_action: OVERWRITE_IF_EXISTS_OR_ADD
        request_headers_to_remove:
          - x-forwarded-prefix
        request_body_buffer_limit: "1048576"
request_headers_to_add:
  - header:
      key: x-forwarded-host
      value: '%REQ(:AUTHORITY)%'
    append_action: OVERWRITE_IF_EXISTS_OR_ADD
  - header:
      key: x-forwarded-port
      value: '%DYNAMIC_METADATA(rollcall:port)%'
    append_action: OVERWRITE_IF_EXISTS_OR_ADD
  - header:
      key: x-rollcall-hops
      value: x%REQ(x-rollcall-hops)%
    append_action: OVERWRITE_IF_EXISTS_OR_ADD
request_headers_to_remove:
  - forwarded
  - x-forwarded-port
  - x-forwarded-ssl
most_specific_header_mutations_wins: true
ignore_port_in_host_matching: true
---
'@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret
name: certificate/1ac0eaec74241598
tls_certificate:
  certificate_chain:
    filename: /etc/edge/cert.pem
  private_key:
    filename: /etc/edge/key.pem
  watched_directory:
    path: /etc/edge
    watch_modify: true
