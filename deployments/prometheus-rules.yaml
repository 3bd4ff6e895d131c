# Example alert rules for `camu metrics`. They assume one scan a night.
groups:
  - name: camu
    rules:
      - alert: CamuScanOverdue
        expr: >-
          time() - camu_last_success_timestamp_seconds{kind="scan"} > 48 * 3600
          or absent(camu_last_success_timestamp_seconds{kind="scan"})
        for: 15m
        annotations:
          summary: No scan has completed in two days.
      - alert: CamuRunFailed
        expr: camu_last_run_failed == 1
        annotations:
          summary: The last {{ $labels.kind }} failed or was killed.
      - alert: CamuBacklogGrowing
        expr: camu_backlog_objects > 0 and camu_backlog_objects > camu_backlog_objects offset 2d
        annotations:
          summary: Uploads arrive faster than scans process them.
      - alert: CamuReviewQueueOld
        expr: camu_review_queue_age_seconds > 48 * 3600
        annotations:
          summary: A flagged meme has waited for two days.
      - alert: CamuHatefulRateHigh
        expr: camu_hateful_ratio > camu_hateful_ratio_expected_maximum
        annotations:
          summary: The hateful rate of {{ $labels.source }} is above its expected range.
