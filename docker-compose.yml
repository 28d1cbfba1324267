# nearkin on one machine. Copy .env.example to .env and fill it in; docs/operate/deployment.md has the rest.
name: nearkin

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # which rotates

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 10m # a large store takes long to load; the first success ends it

x-role: &role
  <<: *service
  build: { context: ., dockerfile: ops/Dockerfile, target: server }
  init: true
  read_only: true
  tmpfs: [/tmp]
  stop_grace_period: 60s
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }

x-settings: &settings
  NEARKIN_KAFKA: kafka:29092
  NEARKIN_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379
  NEARKIN_HOME: /var/lib/nearkin
  NEARKIN_HOST: 0.0.0.0
  # Passed on where .env sets them.
  NEARKIN_COLLECTION:
  NEARKIN_DELETE_MEMORY_DAYS:
  NEARKIN_TOPIC:
  NEARKIN_DEAD_LETTER_TOPIC:
  NEARKIN_SCHEMA_REGISTRY:
  NEARKIN_ID_FIELD:
  NEARKIN_TEXT_FIELD:
  NEARKIN_TITLE_FIELD:
  NEARKIN_LABEL_FIELD:
  NEARKIN_VERSION_FIELD:
  NEARKIN_META_FIELDS:
  NEARKIN_ENVELOPE:
  NEARKIN_KEY_FORMAT:
  NEARKIN_RETRAIN_HOURS:
  NEARKIN_RECIPE:
  NEARKIN_TEACHER:
  NEARKIN_VOCABULARY:
  NEARKIN_LAYERS:
  NEARKIN_DIMENSIONS:
  NEARKIN_BITS:
  NEARKIN_TOPICS:

# The images have no curl.
x-probe: &probe |
  import sys, urllib.request as web
  for check in ("healthz", "readyz"):
      web.build_opener(web.ProxyHandler({})).open(f"http://{sys.argv[1]}/{check}")

services:
  kafka:
    <<: *service
    image: apache/kafka:4.4.0
    user: appuser
    environment:
      CLUSTER_ID: bmVhcmtpbi1rYWZrYS0wMQ # any fixed name; it is no secret
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      # A client is sent on to the advertised address, so containers and the host each need a listener.
      KAFKA_LISTENERS: INSIDE://0.0.0.0:29092,HOST://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:29092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: ${KAFKA_RETENTION_HOURS:-168}
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1 # with no second broker, only the disk makes an acknowledgement true
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false" # nearkin creates its topics, with partitions and room for long texts
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 3
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 60s
    healthcheck:
      <<: *checks
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/29092"] # Kafka's own tools would start a JVM each time

  redis:
    <<: *service
    image: redis:8.8.0-alpine
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    # The settings come on standard input, so that the password is on no command line.
    command:
      - sh
      - -c
      - |
        case $$REDISCLI_AUTH in *[!A-Za-z0-9_-]*)
          echo "REDIS_PASSWORD goes into a URL, so it may hold only letters, digits, - and _" >&2
          exit 1
        esac
        exec redis-server - <<END
        bind 0.0.0.0
        port 6379
        requirepass $$REDISCLI_AUTH
        dir /data
        appendonly yes
        appendfsync everysec
        save ""
        rdbcompression no
        maxmemory ${REDIS_MAXMEMORY:-2gb}
        maxmemory-policy noeviction
        END
    volumes: ["redis:/data"]
    stop_grace_period: 60s
    healthcheck:
      <<: *checks
      test: [CMD-SHELL, "redis-cli -h 127.0.0.1 -p 6379 ping | grep -q PONG"]

  ingest:
    <<: *role
    command: [nearkin, ingest]
    environment:
      <<: *settings
      NEARKIN_METRICS_PORT: 8401
    deploy:
      replicas: ${INGEST_REPLICAS:-1}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *probe, "127.0.0.1:8401"]

  trainer:
    <<: *role
    build: { context: ., dockerfile: ops/Dockerfile, target: trainer }
    command: [nearkin, trainer]
    environment:
      <<: *settings
      NEARKIN_METRICS_PORT: 8402
      HF_HOME: /var/lib/nearkin/huggingface # in the volume, so that the teacher is downloaded once
    volumes: ["checkpoints:/var/lib/nearkin"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *probe, "127.0.0.1:8402"]

  serve:
    <<: *role
    command: [nearkin, serve]
    environment:
      <<: *settings
      NEARKIN_PORT: 8400
      NEARKIN_PROCESSES:
      NEARKIN_CORS_ORIGINS:
      NEARKIN_READ_KEY: ${NEARKIN_READ_KEY:?set it in .env}
      NEARKIN_WRITE_KEY: ${NEARKIN_WRITE_KEY:?set it in .env}
    ports: ["127.0.0.1:${SERVE_PORT:-8400}:8400"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *probe, "127.0.0.1:8400"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    user: nobody
    entrypoint: [prometheus]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./ops/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.3.3
    user: "472"
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/nearkin.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./ops/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./ops/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus: { condition: service_healthy }
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
  redis:
  checkpoints:
  prometheus:
  grafana:
