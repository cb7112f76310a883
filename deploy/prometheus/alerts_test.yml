# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: one ready replica is enough
    interval: 1m
    input_series:
      - {series: 'cmrelay_ready{instance="a"}', values: 0x20}
      - {series: 'cmrelay_ready{instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: CmrelayDown, eval_time: 9m, exp_alerts: []}
      - alertname: CmrelayDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No cmrelay replica is ready.
              runbook: docs/runbook.md#cmrelaydown
  - name: a restart is no alert
    interval: 1m
    input_series:
      - {series: 'cmrelay_ready{instance="a"}', values: 1 0 0 0 1x5 0x10}
    alert_rule_test:
      - {alertname: CmrelayReplicaNotReady, eval_time: 3m, exp_alerts: []}
      - alertname: CmrelayReplicaNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a is not ready.
              runbook: docs/runbook.md#cmrelayreplicanotready
  - name: a replica that is gone
    interval: 1m
    input_series:
      - {series: 'up{job="cmrelay",instance="a"}', values: 1x5 0x10}
    alert_rule_test:
      - {alertname: CmrelayReplicaNotReady, eval_time: 7m, exp_alerts: []}
      - alertname: CmrelayReplicaNotReady
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: cmrelay, instance: a}
            exp_annotations:
              summary: a is not ready.
              runbook: docs/runbook.md#cmrelayreplicanotready
  - name: a replica that is gone, in a job with other pods
    interval: 1m
    input_series:
      - {series: 'up{job="pods",instance="a"}', values: 1x5 0x10}
      - {series: 'cmrelay_ready{job="pods",instance="a"}', values: 1x5 stale}
      - {series: 'up{job="pods",instance="other"}', values: 1x5 0x10}
    alert_rule_test:
      - alertname: CmrelayReplicaNotReady
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: pods, instance: a}
            exp_annotations:
              summary: a is not ready.
              runbook: docs/runbook.md#cmrelayreplicanotready
  - name: neither a backlog that moves nor a quiet partition is a stall
    interval: 1m
    input_series:
      - {series: 'cmrelay_lag_records{group="g",partition="0"}', values: 500x20}
      - {series: 'cmrelay_committed_offset{group="g",partition="0"}', values: 0+100x9 900x10}
      - {series: 'cmrelay_lag_records{group="g",partition="1"}', values: 0x20}
      - {series: 'cmrelay_committed_offset{group="g",partition="1"}', values: 7x20}
    alert_rule_test:
      - {alertname: CmrelayStalled, eval_time: 10m, exp_alerts: []}
      - alertname: CmrelayStalled
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, group: g, partition: "0"}
            exp_annotations:
              summary: Group g has records waiting in partition 0, and commits none.
              runbook: docs/runbook.md#cmrelaystalled
  - name: a delay that lasts
    interval: 1m
    input_series:
      - {series: 'cmrelay_delay_seconds_bucket{job="j",le="10"}', values: 0+60x15 900x24}
      - {series: 'cmrelay_delay_seconds_bucket{job="j",le="30"}', values: 0+60x40}
      - {series: 'cmrelay_delay_seconds_bucket{job="j",le="+Inf"}', values: 0+60x40}
    alert_rule_test:
      - {alertname: CmrelayFallingBehind, eval_time: 20m, exp_alerts: []}
      - alertname: CmrelayFallingBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: j}
            exp_annotations:
              summary: Events wait more than 10 s to be forwarded.
              runbook: docs/runbook.md#cmrelayfallingbehind
  - name: one alert for a client, whatever the replicas and reasons
    interval: 1m
    input_series:
      - {series: 'cmrelay_client_suspended{job="j",instance="a",client="A",reason="topic-missing"}', values: 1x10}
      - {series: 'cmrelay_client_suspended{job="j",instance="b",client="A",reason="catching-up"}', values: 1x10}
    alert_rule_test:
      - {alertname: CmrelayClientSuspended, eval_time: 3m, exp_alerts: []}
      - alertname: CmrelayClientSuspended
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, client: A}
            exp_annotations:
              summary: Events for A are held.
              runbook: docs/runbook.md#cmrelayclientsuspended
  - name: held events expire
    interval: 1m
    input_series:
      - {series: 'cmrelay_held_expired_total{job="j",client="A"}', values: 0x5 40x5}
    alert_rule_test:
      - {alertname: CmrelayHeldEventsExpired, eval_time: 5m, exp_alerts: []}
      - alertname: CmrelayHeldEventsExpired
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, client: A}
            exp_annotations:
              summary: A has lost events that were held for it.
              runbook: docs/runbook.md#cmrelayheldeventsexpired
  - name: another consumer in the group
    interval: 1m
    input_series:
      - {series: 'cmrelay_foreign_members{job="j",instance="a"}', values: 0x4 1x4}
      - {series: 'cmrelay_foreign_members{job="j",instance="b"}', values: 0x4 1x4}
    alert_rule_test:
      - {alertname: CmrelayForeignConsumer, eval_time: 4m, exp_alerts: []}
      - alertname: CmrelayForeignConsumer
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: j}
            exp_annotations:
              summary: Another consumer reads the source in cmrelay's group, so clients miss events.
              runbook: docs/runbook.md#cmrelayforeignconsumer
  - name: source events expire while a replica runs, and before its first scrape
    interval: 1m
    input_series:
      - {series: 'cmrelay_source_expired_total{job="j",instance="a"}', values: 0x4 900x60}
      - {series: 'cmrelay_source_expired_total{job="j",instance="b"}', values: _x30 50x35}
    alert_rule_test:
      - {alertname: CmrelaySourceEventsExpired, eval_time: 4m, exp_alerts: []}
      - alertname: CmrelaySourceEventsExpired
        eval_time: 17m
        exp_alerts: &expired
          - exp_labels: {severity: critical, job: j}
            exp_annotations:
              summary: The source's retention took events before they were forwarded.
              runbook: docs/runbook.md#cmrelaysourceeventsexpired
      - {alertname: CmrelaySourceEventsExpired, eval_time: 25m, exp_alerts: []}
      - {alertname: CmrelaySourceEventsExpired, eval_time: 32m, exp_alerts: *expired}
      - {alertname: CmrelaySourceEventsExpired, eval_time: 50m, exp_alerts: []}
  - name: a table is lost, and then cleared
    interval: 1m
    input_series:
      - {series: 'cmrelay_table_lost_timestamp_seconds{job="j",topic="g-registry-table"}', values: 0x4 1769846400x4 0x4}
    alert_rule_test:
      - {alertname: CmrelayTableLost, eval_time: 4m, exp_alerts: []}
      - alertname: CmrelayTableLost
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, topic: g-registry-table}
            exp_annotations:
              summary: g-registry-table was deleted, so its rows from before 2026-01-31 08:00:00 +0000 UTC are lost, and clients may miss events.
              runbook: docs/runbook.md#cmrelaytablelost
      - {alertname: CmrelayTableLost, eval_time: 12m, exp_alerts: []}
  - name: a topic is truncated, and then cleared
    interval: 1m
    input_series:
      - {series: 'cmrelay_truncations{job="j"}', values: 0x4 2x4 0x4}
    alert_rule_test:
      - {alertname: CmrelayTopicTruncated, eval_time: 4m, exp_alerts: []}
      - alertname: CmrelayTopicTruncated
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: j}
            exp_annotations:
              summary: A topic has lost its last records, as in a power cut or an unclean election.
              runbook: docs/runbook.md#cmrelaytopictruncated
      - {alertname: CmrelayTopicTruncated, eval_time: 12m, exp_alerts: []}
  - name: old dead letters are no alert
    interval: 1m
    input_series:
      - {series: 'cmrelay_dead_letters_total{job="j",cause="too-large"}', values: 3x20 4x5}
    alert_rule_test:
      - {alertname: CmrelayDeadLetters, eval_time: 20m, exp_alerts: []}
      - alertname: CmrelayDeadLetters
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, cause: too-large}
            exp_annotations:
              summary: Records were set aside as too-large.
              runbook: docs/runbook.md#cmrelaydeadletters
  - name: a plugin that does not answer
    interval: 1m
    input_series:
      - {series: 'cmrelay_plugin_waiting_seconds{job="j", plugin="silent"}', values: 0+60x10}
      - {series: 'cmrelay_plugin_waiting_seconds{job="j", plugin="busy"}', values: 20x10}
    alert_rule_test:
      - {alertname: CmrelayPluginSilent, eval_time: 5m, exp_alerts: []}
      - alertname: CmrelayPluginSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, plugin: silent}
            exp_annotations:
              summary: The plugin silent has not answered a request, so its devices may not send what is subscribed.
              runbook: docs/runbook.md#cmrelaypluginsilent
  - name: keys that cannot be compared
    interval: 1m
    input_series:
      - {series: 'cmrelay_withheld_edits_total{job="j"}', values: 0x10}
      - {series: 'cmrelay_key_mismatches_total{job="j"}', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: CmrelayEditsWithheld, eval_time: 5m, exp_alerts: []}
      - alertname: CmrelayEditsWithheld
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: j}
            exp_annotations:
              summary: Some edits could not be compared with filters, so a client may miss them.
              runbook: docs/runbook.md#cmrelayeditswithheld
  - name: one replica's device stays stale until it is loaded, and the other's are soon repaired
    interval: 1m
    input_series:
      - {series: 'cmrelay_cache_stale_seconds{job="j",instance="a"}', values: 0+60x20 0x5}
      - {series: 'cmrelay_cache_stale_seconds{job="j",instance="b"}', values: 120x26}
    alert_rule_test:
      - {alertname: CmrelayDevicesStale, eval_time: 15m, exp_alerts: []}
      - alertname: CmrelayDevicesStale
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: j}
            exp_annotations:
              summary: A cached device has been stale for over 15 minutes, so reads and synced clients may have wrong data.
              runbook: docs/runbook.md#cmrelaydevicesstale
      - {alertname: CmrelayDevicesStale, eval_time: 22m, exp_alerts: []}
  - name: loads that keep failing until they pass, and one that failed once
    interval: 1m
    input_series:
      - {series: 'cmrelay_cache_failing_devices{job="j"}', values: 0 2x29 0x10}
      - {series: 'cmrelay_ncmp_loads_total{job="j",outcome="failed"}', values: 0 2x4 4x4 6x4 8x4 10x4 12x15}
      - {series: 'cmrelay_cache_failing_devices{job="once"}', values: 0 1x40}
      - {series: 'cmrelay_ncmp_loads_total{job="once",outcome="failed"}', values: 0 1x40}
      - {series: 'cmrelay_ncmp_loads_total{job="once",outcome="ok"}', values: 0+1x41}
    alert_rule_test:
      - {alertname: CmrelayLoadsFailing, eval_time: 20m, exp_alerts: []}
      - alertname: CmrelayLoadsFailing
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, job: j}
            exp_annotations:
              summary: Reads through NCMP keep failing for 2 of the cached devices.
              runbook: docs/runbook.md#cmrelayloadsfailing
      - {alertname: CmrelayLoadsFailing, eval_time: 32m, exp_alerts: []}
  - name: reads of the inventory stop, but not where they are rare or another replica makes them
    interval: 1m
    input_series:
      - {series: 'cmrelay_ncmp_last_whole_read_timestamp_seconds{job="j"}', values: 60x40}
      - {series: 'cmrelay_ncmp_sync_interval_seconds{job="j"}', values: 600x40}
      - {series: 'cmrelay_ncmp_last_whole_read_timestamp_seconds{job="rare"}', values: 60x40}
      - {series: 'cmrelay_ncmp_sync_interval_seconds{job="rare"}', values: 86400x40}
      - {series: 'cmrelay_ncmp_last_whole_read_timestamp_seconds{job="two",instance="a"}', values: 0x40}
      - {series: 'cmrelay_ncmp_last_whole_read_timestamp_seconds{job="two",instance="b"}', values: 0+60x40}
      - {series: 'cmrelay_ncmp_sync_interval_seconds{job="two",instance="a"}', values: 600x40}
    alert_rule_test:
      - {alertname: CmrelayInventoryNotRead, eval_time: 35m, exp_alerts: []}
      - alertname: CmrelayInventoryNotRead
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job: j}
            exp_annotations:
              summary: NCMP's inventory is not being read, so cmrelay's may be out of date.
              runbook: docs/runbook.md#cmrelayinventorynotread
