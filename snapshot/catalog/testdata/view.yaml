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
