# Spreads calls over the servers that are ready. The servers check the keys.
static_resources:
  listeners:
    - address:
        socket_address: {address: 0.0.0.0, port_value: 50050}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: vicinal
                # Trainings and streams may be quiet for long. Callers set their own deadlines.
                stream_idle_timeout: 0s
                route_config:
                  virtual_hosts:
                    - name: vicinal
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route:
                            cluster: servers
                            timeout: 0s
                            retry_policy: {retry_on: "connect-failure,refused-stream", num_retries: 2}
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: servers
      type: STRICT_DNS
      dns_lookup_family: V4_ONLY
      lb_policy: LEAST_REQUEST
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      health_checks:
        - grpc_health_check: {service_name: readiness}
          timeout: 1s
          interval: 1s
          no_traffic_interval: 1s
          unhealthy_threshold: 2
          healthy_threshold: 1
      load_assignment:
        cluster_name: servers
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: servers, port_value: 50051}
