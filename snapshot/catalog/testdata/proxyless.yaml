'@type': type.googleapis.com/envoy.config.listener.v3.Listener
name: Orders:90
api_listener:
  api_listener:
    '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
    stat_prefix: proxyless
    rds:
      config_source:
        ads: {}
        resource_api_version: V3
      route_config_name: orders
    http_filters:
      - name: envoy.filters.http.router
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
---
'@type': type.googleapis.com/envoy.config.route.v3.RouteConfiguration
name: orders
virtual_hosts:
  - name: '*'
    domains:
      - '*'
    routes:
      - match:
          prefix: /
          headers:
            - name: x-canary
              string_match:
                exact: yes
        route:
          cluster: orders/canary
      - match:
          prefix: /
        route:
          cluster: orders
---
'@type': type.googleapis.com/envoy.config.cluster.v3.Cluster
name: orders/canary
type: EDS
eds_cluster_config:
  eds_config:
    ads: {}
    resource_api_version: V3
circuit_breakers:
  thresholds:
    - max_connections: 100000
      max_pending_requests: 100000
      max_requests: 100000
      max_retries: 100000
outlier_detection:
  interval: 1s
  base_ejection_time: 10s
  max_ejection_percent: 33
  enforcing_success_rate: 0
  failure_percentage_threshold: 99
  enforcing_failure_percentage: 100
  failure_percentage_minimum_hosts: 2
  failure_percentage_request_volume: 5
  max_ejection_time: 60s
load_balancing_policy:
  policies:
    - typed_extension_config:
        name: WrrLocality
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.load_balancing_policies.wrr_locality.v3.WrrLocality
          endpoint_picking_policy:
            policies:
              - typed_extension_config:
                  name: LeastRequest
                  typed_config:
                    '@type': type.googleapis.com/envoy.extensions.load_balancing_policies.least_request.v3.LeastRequest
                    choice_count: 6
              - typed_extension_config:
                  name: RoundRobin
                  typed_config:
                    '@type': type.googleapis.com/envoy.extensions.load_balancing_policies.round_robin.v3.RoundRobin
lrs_server:
  self: {}
---
'@type': type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment
cluster_name: orders/canary
endpoints:
  - locality:
      sub_zone: priority-0-weight-3
    lb_endpoints:
      - endpoint:
          address:
            socket_address:
              address: 2001:db8::2
              port_value: 90
        load_balancing_weight: 3
    load_balancing_weight: 3
  - locality:
      sub_zone: priority-1-weight-1
    lb_endpoints:
      - endpoint:
          address:
            socket_address:
              address: 192.0.2.1
              port_value: 80
    load_balancing_weight: 1
    priority: 1
