# Sample alerts. They expect the scrape job to be called lance-commitd.
groups:
  - name: lance-commitd
    rules:
      - alert: LanceCommitdDown
        expr: up{job="lance-commitd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer.

      - alert: LanceCommitdCommitsFailing
        expr: >-
          sum by (instance) (rate(lance_commitd_refusals_total{reason=~"unavailable|outcome_unknown|internal"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Commits fail through no fault of the writers. Look at storage, and at the log.

      - alert: LanceCommitdTableDamaged
        expr: increase(lance_commitd_requests_total{reason="table_damaged"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A table is damaged. The log names it; run lance-commitd verify.

      - alert: LanceCommitdSlowCommits
        expr: histogram_quantile(0.99, rate(lance_commitd_commit_duration_seconds_bucket[5m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One commit in a hundred takes over 5 seconds.

      - alert: LanceCommitdOverloaded
        expr: >-
          sum by (instance) (rate(lance_commitd_requests_total{reason="busy"}[2m])) > 0
          or sum by (instance) (rate(lance_commitd_connections_dropped_total{cause!="timeout"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Clients are being turned away for lack of queue space, connections or memory.

      - alert: LanceCommitdLargeManifests
        expr: histogram_quantile(0.9, rate(lance_commitd_manifest_size_bytes_bucket[15m])) > 1e7
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Manifests exceed 10 MB, and every commit writes one. Compact the busy tables.

      - alert: LanceCommitdUpkeepBehind
        expr: lance_commitd_upkeep_due_tables > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tables stay due for upkeep. Run lance-commitd health, and start more workers.

      - alert: LanceCommitdBypassed
        expr: increase(lance_commitd_outside_versions_total{breaks_policy="false"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A client writes around the daemon. Run lance-commitd audit --outcome outside.

      - alert: LanceCommitdPolicyBypassed
        expr: increase(lance_commitd_outside_versions_total{breaks_policy="true"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: A version written around the daemon breaks a rule. Run lance-commitd audit --outcome outside.
