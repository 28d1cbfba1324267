# docs/operate/monitoring.md says what to do about each. Their tests are in tests/ beside this file.
groups:
  - name: nearkin-roles
    rules:
      - alert: NearkinRoleDown
        # A stopped container leaves DNS, and so has no `up` to be 0.
        expr: >
          up{job=~"nearkin-.+"} == 0
          or absent(up{job="nearkin-ingest"})
          or absent(up{job="nearkin-trainer"})
          or absent(up{job="nearkin-serve"})
        for: 2m
        labels: { severity: critical }
        annotations: { summary: A process does not answer or a role has none. }
      - alert: NearkinRoleRestarting
        expr: changes(process_start_time_seconds{job=~"nearkin-.+"}[15m]) >= 3
        labels: { severity: warning }
        annotations: { summary: A process keeps starting again. }
      - alert: NearkinRoleStuck
        expr: nearkin_loop_age_seconds > 120
        for: 2m
        labels: { severity: critical }
        annotations: { summary: A process answers but its loop stands still. }
      - alert: NearkinRoleNotReady
        # A role that fails and tries again is ready for moments in between.
        expr: avg_over_time(nearkin_ready[5m]) < 0.5
        for: 10m
        labels: { severity: warning }
        annotations: { summary: A process runs but cannot do its work. }

  - name: nearkin-ingest
    rules:
      - alert: NearkinIngestStalled
        expr: max(nearkin_consumer_lag_events) > 0 unless sum(rate(nearkin_documents_total{job="nearkin-ingest"}[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations: { summary: Events wait in Kafka and none is being stored. }
      - alert: NearkinLagGrowing
        expr: >
          max(avg_over_time(nearkin_consumer_lag_events[2m])) > 1000
          and max(avg_over_time(nearkin_consumer_lag_events[2m])) > max(avg_over_time(nearkin_consumer_lag_events[2m] offset 5m))
        for: 15m
        labels: { severity: warning }
        annotations: { summary: Events arrive faster than they are stored. }
      - alert: NearkinKafkaUnreachable
        # Only NaN differs from itself.
        expr: count(nearkin_consumer_lag_events != nearkin_consumer_lag_events)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: Kafka does not answer. }
      # `increase` misses what a process counts before its first scrape, which is just when a backlog is read.
      - alert: NearkinDeadLetters
        expr: >
          sum(
            increase(nearkin_dead_letters_total[1h]) > 0
            or nearkin_dead_letters_total > 0 and time() - process_start_time_seconds < 3600
          )
        labels: { severity: warning }
        annotations: { summary: Events were refused in the last hour. }
      - alert: NearkinEventsLost
        expr: >
          sum(
            increase(nearkin_ingest_gaps_total[1h]) > 0
            or nearkin_ingest_gaps_total > 0 and time() - process_start_time_seconds < 3600
          )
        labels: { severity: critical }
        annotations: { summary: Kafka lost events before they were read. }

  - name: nearkin-serve
    rules:
      - alert: NearkinReplicaStale
        expr: nearkin_replica_staleness_seconds > 60
        for: 2m
        labels: { severity: critical }
        annotations: { summary: A replica answers from an old index. }
      - alert: NearkinRequestsFailing
        expr: sum(rate(nearkin_http_errors_total{status=~"5.."}[2m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Requests keep failing on the server's side. }
      - alert: NearkinRedisMemory
        expr: max(nearkin_redis_memory_ratio) > 0.85
        for: 5m
        labels: { severity: warning }
        annotations: { summary: Redis is nearly full. }

  - name: nearkin-trainer
    rules:
      - alert: NearkinModelStale
        # Age alone is no fault: a collection that stands still keeps its model.
        expr: >
          time() - (max(nearkin_model_created_timestamp_seconds) > 0) > 7 * 86400
          and max(nearkin_untrained_changes) > 0
        for: 2h
        labels: { severity: warning }
        annotations: { summary: The model is over a week old and the documents have changed. }
      - alert: NearkinModelDrifted
        expr: max(nearkin_drift_ratio) >= 1
        for: 6h
        labels: { severity: warning }
        annotations: { summary: New documents have been unlike the model's for hours. }
      - alert: NearkinNoModel
        expr: max(nearkin_index_documents) >= 100 and count(nearkin_model_info{role="serve", model="none"})
        for: 1h
        labels: { severity: warning }
        annotations: { summary: There is enough to learn from but a replica has no model. }
      - alert: NearkinTrainingFailed
        expr: >
          sum(
            increase(nearkin_gate_verdicts_total{verdict="failed"}[1h]) > 0
            or nearkin_gate_verdicts_total{verdict="failed"} > 0 and ignoring(verdict) time() - process_start_time_seconds < 3600
          )
        labels: { severity: warning }
        annotations: { summary: A training ended without a model in the last hour. }
