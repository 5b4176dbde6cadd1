'@type': type.googleapis.com/envoy.config.cluster.v3.Cluster
name: orders
transport_socket_matches:
  - name: tls
    match:
      transport: tls
    transport_socket:
      name: envoy.transport_sockets.tls
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
        common_tls_context:
          tls_params:
            tls_maximum_protocol_version: TLSv1_3
          validation_context:
            trusted_ca:
              filename: /etc/ssl/certs/ca-certificates.crt
        auto_host_sni: true
        auto_sni_san_validation: true
        max_session_keys: 0
type: EDS
eds_cluster_config:
  eds_config:
    ads: {}
    resource_api_version: V3
connect_timeout: 1s
lb_policy: LEAST_REQUEST
health_checks:
  - timeout: 1s
    interval: 2s
    interval_jitter_percent: 50
    unhealthy_threshold: 1
    healthy_threshold: 1
    reuse_connection: false
    http_health_check:
      host: orders
      path: /
      expected_statuses:
        - start: "200"
          end: "600"
      method: OPTIONS
    no_traffic_interval: 30s
circuit_breakers:
  thresholds:
    - max_connections: 100000
      max_pending_requests: 100000
      max_requests: 100000
      max_retries: 100000
typed_extension_protocol_options:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    common_http_protocol_options:
      idle_timeout: 1s
      max_headers_count: 1000
      max_response_headers_kb: 1024
    use_downstream_protocol_config:
      http_protocol_options:
        header_key_format:
          stateful_formatter:
            name: preserve_case
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.http.header_formatters.preserve_case.v3.PreserveCaseFormatterConfig
              forward_reason_phrase: true
        enable_trailers: true
        allow_chunked_length: true
      http2_protocol_options: {}
outlier_detection:
  consecutive_5xx: 5
  interval: 5s
  base_ejection_time: 10s
  max_ejection_percent: 50
  enforcing_consecutive_5xx: 100
  enforcing_success_rate: 0
  split_external_local_origin_errors: true
  consecutive_local_origin_failure: 2
  enforcing_consecutive_local_origin_failure: 100
  enforcing_local_origin_success_rate: 0
  max_ejection_time: 60s
  successful_active_health_check_uneject_host: false
upstream_bind_config:
  socket_options:
    - level: "6"
      name: "18"
      int_value: "20000"
least_request_lb_config:
  choice_count: 6
  active_request_bias:
    default_value: 2
    runtime_key: rollcall.active_request_bias
common_lb_config:
  healthy_panic_threshold:
    value: 1
  locality_weighted_lb_config: {}
  update_merge_window: 0s
upstream_connection_options:
  tcp_keepalive:
    keepalive_probes: 3
    keepalive_time: 10
    keepalive_interval: 3
ignore_health_on_host_removal: true
---
'@type': type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment
cluster_name: orders
endpoints:
  - locality:
      zone: a
    lb_endpoints:
      - endpoint:
          address:
            socket_address:
              address: 192.0.2.1
              port_value: 80
          health_check_config:
            disable_active_health_check: true
          hostname: 192.0.2.1:80
  - locality:
      zone: b
    lb_endpoints:
      - endpoint:
          address:
            socket_address:
              address: 2001:db8::2
              port_value: 443
          health_check_config:
            disable_active_health_check: true
          hostname: b.example.com
        metadata:
          filter_metadata:
            envoy.transport_socket_match:
              transport: tls
        load_balancing_weight: 3
---
'@type': type.googleapis.com/envoy.config.listener.v3.Listener
name: sidecar
address:
  socket_address:
    address: 127.0.0.1
    port_value: 15001
filter_chains:
  - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: sidecar
          rds:
            config_source:
              ads: {}
              resource_api_version: V3
            route_config_name: sidecar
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
          local_reply_config:
            mappers:
              - filter:
                  and_filter:
                    filters:
                      - response_flag_filter:
                          flags:
                            - NR
                            - NC
                            - UDO
                      - header_filter:
                          header:
                            name: :authority
                            string_match:
                              safe_regex:
                                regex: (?i)[^.]*\.[^:].*|\[.*|localhost\.?(:.*)?
                status_code: 404
                body:
                  inline_string: |
                    no such service is registered, and this sidecar does not pass the request through
              - filter:
                  and_filter:
                    filters:
                      - response_flag_filter:
                          flags:
                            - NR
                            - NC
                            - UDO
                      - header_filter:
                          header:
                            name: :authority
                            string_match:
                              safe_regex:
                                regex: .*:443
                status_code: 404
                body:
                  inline_string: |
                    no such service is registered; services are called with http://, not https://
              - filter:
                  response_flag_filter:
                    flags:
                      - NR
                      - NC
                      - UDO
                status_code: 404
                body:
                  inline_string: |
                    no such service is registered
traffic_direction: OUTBOUND
enable_reuse_port: false
---
'@type': type.googleapis.com/envoy.config.route.v3.RouteConfiguration
name: sidecar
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
          headers:
            - name: :authority
              string_match:
                safe_regex:
                  regex: ^(?:-.*|.*(?:_|\.-|-[.:]).*|.*-)$
        route:
          cluster_specifier_plugin: by-host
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
      - match:
          prefix: /
        route:
          cluster_specifier_plugin: by-host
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
      - match:
          connect_matcher: {}
        route:
          cluster_specifier_plugin: forward
          timeout: 0s
          idle_timeout: 0s
          upgrade_configs:
            - upgrade_type: CONNECT
              connect_config: {}
request_headers_to_add:
  - header:
      key: x-rollcall-hops
      value: x%REQ(x-rollcall-hops)%
    append_action: OVERWRITE_IF_EXISTS_OR_ADD
cluster_specifier_plugins:
  - extension:
      name: by-host
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.router.cluster_specifiers.lua.v3.LuaConfig
        source_code:
          inline_string: |
            local GRPC_PORTS = {}
            function envoy_on_route(route)
              local headers = route:headers()
              local service, kind = headers:get(":authority"), headers:get("content-type")
              if service:find("[^%l%d_-]") then
                service = service:lower():gsub(":%d*$", ""):gsub("%.$", "")
                if not service:find("^[%w._-]+$") then return "" end
              end
              if kind and (kind .. "+"):find("^application/grpc%+") then
                local grpc = service .. "+grpc"
                if GRPC_PORTS[service] or route:getCluster(grpc) then return grpc end
              end
              return service
            end
  - extension:
      name: forward
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.router.cluster_specifiers.lua.v3.LuaConfig
        source_code:
          inline_string: |
            local SELF, PASSTHROUGH, HOLDS_ALL = "Self", "Passthrough", true
            local SERVICES = {}
            local HOSTS = {}
            local OWN_PORTS = {["0"] = true, ["15001"] = true}
            local FIRST_ADMIN_PORT, LAST_ADMIN_PORT = 9901, 9964
            -- Chooses the cluster for a CONNECT, or for a request that names a URL outside the mesh. "" refuses it.
            -- forward.go defines SELF, PASSTHROUGH, HOLDS_ALL, the range of admin ports, and the sets SERVICES, HOSTS and OWN_PORTS.

            local function is_service(route, host)
              if host ~= "localhost" and not host:find("[.:]") then return true end
              return SERVICES[host] or (HOLDS_ALL and route:getCluster(host))
            end

            local function is_allowed(host)
              for dot in host:gmatch("()%.") do
                if HOSTS["*" .. host:sub(dot)] then return true end
              end
              return HOSTS["*"] or HOSTS[host]
            end

            function envoy_on_route(route)
              local authority = route:headers():get(":authority"):lower()
              local host, port = authority:match("^(.*):(%d+)$")
              host, port = (host or authority):gsub("%.$", ""), tonumber(port or "80")
              -- Envoy reads ports more loosely, as in host:+9901, so anything but a plain host and port is refused.
              if port < 1 or port > 65535 or not (host:find("^[%w._-]*[%w_-]$") or host:find("^%[[%x:.]+%]$")) then return "" end
              if is_service(route, host) then
                -- A tunnel to port 443 would carry TLS, in which the sidecar cannot read requests.
                return port == 443 and route:headers():get(":method") == "CONNECT" and "" or SELF
              end
              -- These ports are refused on every host, since any name may resolve to this machine.
              if OWN_PORTS[tostring(port)] or (port >= FIRST_ADMIN_PORT and port <= LAST_ADMIN_PORT) then return "" end
              return is_allowed(host) and PASSTHROUGH or ""
            end
ignore_port_in_host_matching: true
