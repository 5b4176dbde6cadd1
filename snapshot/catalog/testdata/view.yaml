'@type': type.googleapis.com/envoy.config.listener.v3.Listener
name: view/15101
address:
  socket_address:
    address: 127.0.0.1
    port_value: 15101
filter_chains:
  - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: view/15101
          rds:
            config_source:
              ads: {}
              resource_api_version: V3
            route_config_name: view/15101
          http_filters:
            - name: restore-headers
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                mutations:
                  request_mutations:
                    - remove: x-forwarded-proto
                    - append:
                        header:
                          key: x-forwarded-proto
                          value: '%REQ(x-rollcall-saved-x-forwarded-proto)%'
                        append_action: OVERWRITE_IF_EXISTS_OR_ADD
                    - remove: x-rollcall-saved-x-forwarded-proto
                    - remove: referer
                    - append:
                        header:
                          key: referer
                          value: '%REQ(x-rollcall-saved-referer)%'
                        append_action: OVERWRITE_IF_EXISTS_OR_ADD
                    - remove: x-rollcall-saved-referer
                    - append:
                        header:
                          key: upgrade
                          value: '%REQ(x-rollcall-saved-upgrade)%'
                        append_action: OVERWRITE_IF_EXISTS
                    - remove: x-rollcall-saved-upgrade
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
            max_headers_count: 1000
          http_protocol_options:
            accept_http_10: true
            default_host_for_http_10: localhost
            header_key_format:
              stateful_formatter:
                name: preserve_case
                typed_config:
                  '@type': type.googleapis.com/envoy.extensions.http.header_formatters.preserve_case.v3.PreserveCaseFormatterConfig
                  forward_reason_phrase: true
            enable_trailers: true
            allow_chunked_length: true
            allow_custom_methods: true
            ignore_http_11_upgrade:
              - prefix: TLS/
          http2_protocol_options:
            override_stream_error_on_invalid_http_message: true
          server_header_transformation: PASS_THROUGH
          scheme_header_transformation:
            match_upstream: true
          max_request_headers_kb: 1024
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
          early_header_mutation_extensions:
            - name: save-headers
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
                mutations:
                  - append:
                      header:
                        key: x-rollcall-saved-x-forwarded-proto
                        value: '%REQ(x-forwarded-proto)%'
                      append_action: OVERWRITE_IF_EXISTS_OR_ADD
                  - remove: x-forwarded-proto
                  - append:
                      header:
                        key: x-rollcall-saved-referer
                        value: '%REQ(referer)%'
                      append_action: OVERWRITE_IF_EXISTS_OR_ADD
                  - remove: referer
                  - append:
                      header:
                        key: x-rollcall-saved-upgrade
                        value: '%REQ(upgrade)%'
                      append_action: OVERWRITE_IF_EXISTS_OR_ADD
                  - append:
                      header:
                        key: upgrade
                        value: websocket
                      append_action: OVERWRITE_IF_EXISTS
          generate_request_id: false
          forward_client_cert_details: ALWAYS_FORWARD_ONLY
          proxy_100_continue: true
          upgrade_configs:
            - upgrade_type: websocket
          request_id_extension:
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.request_id.uuid.v3.UuidRequestIdConfig
              pack_trace_reason: false
              use_request_id_for_trace_sampling: false
traffic_direction: OUTBOUND
enable_reuse_port: false
---
'@type': type.googleapis.com/envoy.config.route.v3.RouteConfiguration
name: view/15101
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
          prefix: /
        route:
          cluster: orders
          auto_host_rewrite: true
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
              base_interval: 0.002s
        request_body_buffer_limit: "33554432"
request_headers_to_add:
  - header:
      key: x-rollcall-hops
      value: x%REQ(x-rollcall-hops)%
    append_action: OVERWRITE_IF_EXISTS_OR_ADD
