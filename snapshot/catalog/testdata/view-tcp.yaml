'@type': type.googleapis.com/envoy.config.listener.v3.Listener
name: view/15101
address:
  socket_address:
    address: 127.0.0.1
    port_value: 15101
filter_chains:
  - filters:
      - name: envoy.filters.network.tcp_proxy
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
          stat_prefix: view/15101
          cluster: orders
          idle_timeout: 0s
          max_connect_attempts: 21
          backoff_options:
            base_interval: 0.002s
            max_interval: 0.020s
traffic_direction: OUTBOUND
enable_reuse_port: false
