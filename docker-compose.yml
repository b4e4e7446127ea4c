# Vicinal on PostgreSQL. Every port is published on this machine's loopback only.
# Profiles: replicas (two more servers, behind Envoy), cluster (Dask) and monitoring (Prometheus).

x-image: &image
  build: .
  security_opt: [no-new-privileges]
  cap_drop: [ALL]
  init: true

x-server: &server
  <<: *image
  environment:
    VICINAL_DB: postgresql://vicinal@postgres/vicinal
    PGPASSFILE: /secrets/pgpass
    VICINAL_ADMIN_KEY_FILE: /secrets/admin-key
    VICINAL_METRICS_HOST: 0.0.0.0
    VICINAL_METRICS_PORT: "9464"
    VICINAL_CLUSTER: ${VICINAL_CLUSTER:-}
    # Time for Envoy's health check to notice.
    VICINAL_DRAIN_DELAY: "3"
  volumes:
    - secrets:/secrets:ro
  networks:
    default:
      aliases: [servers]
    database:
    cluster:
  depends_on:
    postgres:
      condition: service_healthy
  healthcheck:
    test: ["CMD", "vicinal", "health"]
    interval: 10s
    start_period: 60s
  # Longer than the server's own time for draining.
  stop_grace_period: 30s
  restart: unless-stopped

services:
  vicinal:
    <<: *server
    ports:
      - "127.0.0.1:${VICINAL_PORT:-50051}:50051"

  secrets:
    <<: *image
    command: ["make-secrets", "/secrets"]
    network_mode: none
    volumes:
      - secrets:/secrets

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: vicinal
      POSTGRES_PASSWORD_FILE: /secrets/db-password
    volumes:
      - data:/var/lib/postgresql/data
      - secrets:/secrets:ro
    networks: [database]
    depends_on:
      secrets:
        condition: service_completed_successfully
    healthcheck:
      # Over TCP, since the temporary server of the first start answers on the socket too.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=vicinal"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  replica:
    <<: *server
    profiles: [replicas]
    scale: 2

  envoy:
    image: envoyproxy/envoy:v1.32-latest
    profiles: [replicas]
    volumes:
      - ./deploy/envoy.yaml:/etc/envoy/envoy.yaml:ro
    ports:
      - "127.0.0.1:50050:50050"
    depends_on: [vicinal]
    restart: unless-stopped

  # Dask runs whatever reaches it, so it has a network of its own, no published port and no secrets.
  scheduler:
    <<: *image
    profiles: [cluster]
    command: ["dask", "scheduler", "--no-dashboard"]
    networks: [cluster]
    restart: unless-stopped

  trainer:
    <<: *image
    profiles: [cluster]
    # With one thread, Dask's own limit would be one core's share of the memory. A task uses all the cores.
    command:
      - dask
      - worker
      - tcp://scheduler:8786
      - --nthreads=1
      - --memory-limit=${VICINAL_TRAINER_MEMORY:-0.4}
      - --no-dashboard
    scale: 2
    networks: [cluster]
    depends_on: [scheduler]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.1.0
    profiles: [monitoring]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - metrics:/prometheus
    ports:
      - "127.0.0.1:9090:9090"
    restart: unless-stopped

networks:
  database:
    internal: true
  cluster:
    internal: true

volumes:
  data:
  secrets:
  metrics:
