# Each alert has a section of its name in docs/runbook.md. The rules take one Prometheus job to be one deployment.
groups:
  - name: cmrelay
    rules:
      - alert: CmrelayDown
        expr: absent(cmrelay_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No cmrelay replica is ready.
          runbook: docs/runbook.md#cmrelaydown
      # A target that doesn't answer is known for a replica by what it last said, or else by its job's name.
      - alert: CmrelayReplicaNotReady
        expr: cmrelay_ready == 0 or (up == 0 and on (job, instance) last_over_time(cmrelay_ready[1d])) or up{job=~".*cmrelay.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready."
          runbook: docs/runbook.md#cmrelayreplicanotready
      # Without the lag, a quiet network would look the same. An open transaction of a producer's shows here too.
      - alert: CmrelayStalled
        expr: min_over_time(cmrelay_lag_records[3m]) > 0 and changes(cmrelay_committed_offset[3m]) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Group {{ $labels.group }} has records waiting in partition {{ $labels.partition }}, and commits none."
          runbook: docs/runbook.md#cmrelaystalled
      # The lag stays at zero, because the other consumer commits for the whole group.
      - alert: CmrelayForeignConsumer
        expr: max by (job) (cmrelay_foreign_members) > 0
        labels: {severity: critical}
        annotations:
          summary: Another consumer reads the source in cmrelay's group, so clients miss events.
          runbook: docs/runbook.md#cmrelayforeignconsumer
      - alert: CmrelayFallingBehind
        expr: histogram_quantile(0.9, sum by (job, le) (rate(cmrelay_delay_seconds_bucket[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Events wait more than 10 s to be forwarded.
          runbook: docs/runbook.md#cmrelayfallingbehind
      - alert: CmrelayClientSuspended
        expr: max by (job, client) (cmrelay_client_suspended) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Events for {{ $labels.client }} are held."
          runbook: docs/runbook.md#cmrelayclientsuspended
      - alert: CmrelayHeldEventsExpired
        expr: sum by (job, client) (increase(cmrelay_held_expired_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.client }} has lost events that were held for it."
          runbook: docs/runbook.md#cmrelayheldeventsexpired
      # After an outage the counter grows before a replica's first scrape, which increase() alone would miss.
      - alert: CmrelaySourceEventsExpired
        expr: sum by (job) (increase(cmrelay_source_expired_total[15m]) > 0 or (cmrelay_source_expired_total > 0 unless cmrelay_source_expired_total offset 15m))
        labels: {severity: critical}
        annotations:
          summary: The source's retention took events before they were forwarded.
          runbook: docs/runbook.md#cmrelaysourceeventsexpired
      - alert: CmrelayTableLost
        expr: max by (job, topic) (cmrelay_table_lost_timestamp_seconds) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} was deleted, so its rows from before {{ $value | humanizeTimestamp }} are lost, and clients may miss events."
          runbook: docs/runbook.md#cmrelaytablelost
      - alert: CmrelayTopicTruncated
        expr: max by (job) (cmrelay_truncations) > 0
        labels: {severity: critical}
        annotations:
          summary: A topic has lost its last records, as in a power cut or an unclean election.
          runbook: docs/runbook.md#cmrelaytopictruncated
      - alert: CmrelayDeadLetters
        expr: sum by (job, cause) (increase(cmrelay_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records were set aside as {{ $labels.cause }}."
          runbook: docs/runbook.md#cmrelaydeadletters
      - alert: CmrelayPluginSilent
        expr: max by (job, plugin) (cmrelay_plugin_waiting_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "The plugin {{ $labels.plugin }} has not answered a request, so its devices may not send what is subscribed."
          runbook: docs/runbook.md#cmrelaypluginsilent
      - alert: CmrelayEditsWithheld
        expr: sum by (job) (increase(cmrelay_withheld_edits_total[15m]) + increase(cmrelay_key_mismatches_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Some edits could not be compared with filters, so a client may miss them.
          runbook: docs/runbook.md#cmrelayeditswithheld
      - alert: CmrelayDevicesStale
        expr: max by (job) (cmrelay_cache_stale_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: A cached device has been stale for over 15 minutes, so reads and synced clients may have wrong data.
          runbook: docs/runbook.md#cmrelaydevicesstale
      # The wait is longer than the window, so one failed `cache verify`, which is not tried again, raises no alert.
      - alert: CmrelayLoadsFailing
        expr: sum by (job) (cmrelay_cache_failing_devices) > 0 and sum by (job) (increase(cmrelay_ncmp_loads_total{outcome="failed"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Reads through NCMP keep failing for {{ $value }} of the cached devices."
          runbook: docs/runbook.md#cmrelayloadsfailing
      # The timestamp is 0 until the first read has ended, which the wait allows for.
      - alert: CmrelayInventoryNotRead
        expr: time() - max by (job) (cmrelay_ncmp_last_whole_read_timestamp_seconds) > 2 * max by (job) (cmrelay_ncmp_sync_interval_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: NCMP's inventory is not being read, so cmrelay's may be out of date.
          runbook: docs/runbook.md#cmrelayinventorynotread
