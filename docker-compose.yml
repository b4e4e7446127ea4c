# Vicinal on PostgreSQL, published on this machine's loopback only.
services:
  vicinal:
    build: .
    environment:
      VICINAL_DB: postgresql://vicinal@/vicinal?host=/var/run/postgresql
    ports:
      - "127.0.0.1:50051:50051"
    volumes:
      - socket:/var/run/postgresql
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: ["CMD", "vicinal", "algorithms"]
      interval: 15s
    # Longer than the server's own 20 s for draining.
    stop_grace_period: 30s
    restart: unless-stopped

  # It has no network, and is reached through a shared socket: so there is no password to keep or leak.
  postgres:
    image: postgres:17
    network_mode: none
    environment:
      POSTGRES_USER: vicinal
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - data:/var/lib/postgresql/data
      - socket:/var/run/postgresql
    healthcheck:
      # Over TCP, since the temporary server of the first start answers on the socket too.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=vicinal"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  socket:
