# Kafka, PostgreSQL, two workers and a server for readers, reachable from this machine only.
#   docker compose up --wait          the live page is on ports 6066 to 6068, Kafka on 9092
#   docker compose run --rm tests     the integration tests, against this Kafka and PostgreSQL
#   docker compose --profile site up  also Debezium and the bridge, for a site's own tables: see docs/site.md
name: betarank

x-servers-are-healthy: &servers-are-healthy
  kafka: { condition: service_healthy }
  postgres: { condition: service_healthy }

x-worker: &worker
  build: { context: ., target: worker }
  environment:
    BETARANK_BROKERS: kafka:19092
    BETARANK_DATABASE: &database postgresql://betarank:${POSTGRES_PASSWORD:-betarank}@postgres/betarank
  depends_on: *servers-are-healthy
  init: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s

services:
  kafka:
    image: apache/kafka:4.2.2
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: 1000
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s
    restart: unless-stopped

  postgres:
    image: postgres:17
    # So that Debezium can follow a site's tables on this server.
    command: [postgres, -c, wal_level=logical]
    environment:
      POSTGRES_USER: betarank
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-betarank}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # By TCP, because the server that sets up a new volume answers on its socket too.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, betarank]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:6066:6066"]
    # Its copy of the state, so that a restart reads only the changelog's tail.
    volumes: ["worker-1:/var/lib/betarank"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:6067:6066"]
    volumes: ["worker-2:/var/lib/betarank"]

  # The read API and the page from SQL alone. It goes on while Kafka or the workers are stopped.
  serve:
    <<: *worker
    command: [serve]
    environment:
      BETARANK_DATABASE: *database
    depends_on:
      postgres: { condition: service_healthy }
    ports: ["127.0.0.1:6068:6066"]
    # Only for its compiled kernels.
    volumes: ["serve:/var/lib/betarank"]

  # Kafka Connect with Debezium. It keeps its connectors and their offsets in Kafka.
  connect:
    profiles: [site]
    image: quay.io/debezium/connect:3.3.1.Final
    environment:
      BOOTSTRAP_SERVERS: kafka:19092
      GROUP_ID: connect
      CONFIG_STORAGE_TOPIC: connect.configs
      OFFSET_STORAGE_TOPIC: connect.offsets
      STATUS_STORAGE_TOPIC: connect.statuses
      # If Connect dies before it has stored the end of a snapshot, it takes another. The default is a minute.
      OFFSET_FLUSH_INTERVAL_MS: 1000
      # So that a connector's settings can name this variable, and no other, in place of the password.
      CONNECT_CONFIG_PROVIDERS: env
      CONNECT_CONFIG_PROVIDERS_ENV_CLASS: org.apache.kafka.common.config.provider.EnvVarConfigProvider
      CONNECT_CONFIG_PROVIDERS_ENV_PARAM_ALLOWLIST_PATTERN: DEBEZIUM_PASSWORD
      DEBEZIUM_PASSWORD: ${DEBEZIUM_PASSWORD:-}
    depends_on: *servers-are-healthy
    ports: ["127.0.0.1:8083:8083"]
    restart: unless-stopped

  bridge:
    <<: *worker
    profiles: [site]
    command: [bridge, --config, /etc/betarank/bridge.toml]
    environment:
      BETARANK_BROKERS: kafka:19092
    depends_on:
      kafka: { condition: service_healthy }
    ports: ["127.0.0.1:6069:6066"]
    volumes: ["bridge:/var/lib/betarank", "./examples/debezium/bridge.toml:/etc/betarank/bridge.toml:ro"]

  tests:
    profiles: [test]
    build: { context: ., target: tests }
    environment:
      BETARANK_TEST_BROKERS: kafka:19092
      BETARANK_TEST_POSTGRES: postgresql://betarank:${POSTGRES_PASSWORD:-betarank}@postgres
    depends_on: *servers-are-healthy
    init: true

volumes:
  kafka:
  postgres:
  worker-1:
  worker-2:
  serve:
  bridge:
