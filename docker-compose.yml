# Needs LINEUP_SECRET_KEY and POSTGRES_PASSWORD in .env. See docs/team.md.
name: lineup

x-lineup: &lineup
  build: .
  restart: unless-stopped
  init: true
  # Above LINEUP_GRACE_SECONDS, so that requests in flight can finish.
  stop_grace_period: 45s
  environment:
    LINEUP_SECRET_KEY: ${LINEUP_SECRET_KEY:?set it in .env}
    LINEUP_DATABASE_URL: postgres://lineup@postgres:5432/lineup
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    LINEUP_BROKER_URL: redis://broker:6379/0
    LINEUP_PUBLIC_URL: ${LINEUP_PUBLIC_URL:-}
    LINEUP_ALLOWED_HOSTS: ${LINEUP_ALLOWED_HOSTS:-}
    FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-127.0.0.1}
    LINEUP_TIME_ZONE: ${LINEUP_TIME_ZONE:-UTC}
  depends_on:
    migrate: {condition: service_completed_successfully}
    broker: {condition: service_healthy}

x-worker-health: &worker-health
  test: [CMD, lineup, worker, --check]
  interval: 30s
  timeout: 20s
  start_period: 30s

services:
  migrate:
    <<: *lineup
    command: [lineup, migrate, --no-input]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *lineup
    command: [lineup, serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["${LINEUP_LISTEN:-127.0.0.1:8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]
      interval: 10s
      start_period: 20s

  worker:
    <<: *lineup
    command: [lineup, worker, --queues, http]
    healthcheck: *worker-health

  local-worker:
    <<: *lineup
    profiles: [local]
    build: {context: ., args: {EXTRAS: local}}
    command: [lineup, worker, --queues, local]
    healthcheck: *worker-health
    volumes: ["models:/models"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: lineup
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, lineup]
      interval: 3s
      retries: 20

  # It needs no volume: its messages only wake workers, and the queue of record is in PostgreSQL.
  broker:
    image: valkey/valkey:8
    restart: unless-stopped
    command: [valkey-server, --save, ""]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 3s
      retries: 20

volumes:
  database:
  models:
