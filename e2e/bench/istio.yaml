# An Envoy with the balancing and retry settings that Istio gives a service with no DestinationRule or VirtualService:
# least request with two choices, no outlier detection, no request timeout, and two retries that leave out 503s.
node: {id: istio-defaults, cluster: bench}
static_resources:
  listeners:
    - filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: outbound
                route_config:
                  virtual_hosts:
                    - name: any
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route:
                            cluster: service
                            timeout: 0s
                            retry_policy:
                              retry_on: connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes
                              num_retries: 2
                              host_selection_retry_max_attempts: 5
                              retry_host_predicate:
                                - name: envoy.retry_host_predicates.previous_hosts
                                  typed_config:
                                    "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: service
      connect_timeout: 10s
      lb_policy: LEAST_REQUEST
      circuit_breakers: {thresholds: [{max_retries: 4294967295}]}
      load_assignment: {cluster_name: service, endpoints: [{}]}
