# One of two bare Envoys with static mutual TLS. mtls.go fills in each $NAME.
admin: {}
static_resources:
  listeners:
    - name: bare
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: bare
                route_config:
                  virtual_hosts: [{name: any, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: next}}]}]
                http_filters:
                  - {name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}
          $DOWNSTREAM
  clusters:
    - name: next
      load_assignment:
        cluster_name: next
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $PORT}}}}]}]
      $UPSTREAM
