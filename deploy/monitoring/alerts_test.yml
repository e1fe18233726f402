# promtool test rules alerts_test.yml
# In each test, machine a has the trouble, and machine b is as near to it as can be without an alert.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a daemon that stays down, and not one that misses a scrape
    interval: 1m
    input_series:
      - {series: 'up{job="gpubudget", instance="a"}', values: 1 0 0 0}
      - {series: 'up{job="gpubudget", instance="b"}', values: 1 0 1 0}
      - {series: 'up{job="node", instance="b"}', values: 0 0 0 0}
    alert_rule_test:
      - {eval_time: 2m, alertname: GpubudgetDown, exp_alerts: []}
      - eval_time: 3m
        alertname: GpubudgetDown
        exp_alerts:
          - exp_labels: {severity: critical, job: gpubudget, instance: a}
            exp_annotations:
              summary: gpubudgetd on a does not answer
              description: If it is down, nothing new is granted there. See systemctl status gpubudgetd.

  - name: a third restart, and not a second
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="gpubudget", instance="a"}', values: 0 50 110 170}
      - {series: 'process_start_time_seconds{job="gpubudget", instance="b"}', values: 0 50 110 110}
    alert_rule_test:
      - eval_time: 3m
        alertname: GpubudgetRestarting
        exp_alerts:
          - exp_labels: {severity: warning, job: gpubudget, instance: a}
            exp_annotations:
              summary: gpubudgetd on a restarted 3 times in 15 minutes
              description: See journalctl -u gpubudgetd.

  - name: faults that last, and lost buffers until they are freed
    interval: 1m
    input_series:
      - {series: 'gpubudget_device_fault{instance="a", device="1"}', values: 0 1 1}
      - {series: 'gpubudget_device_fault{instance="b", device="1"}', values: 1 0 1}
      - {series: 'gpubudget_journal_fault{instance="a"}', values: 0 1 1}
      - {series: 'gpubudget_journal_fault{instance="b"}', values: 1 0 1}
      - {series: 'gpubudget_lost_buffers{instance="a", device="0"}', values: 0 2 2}
      - {series: 'gpubudget_lost_buffers{instance="b", device="0"}', values: 0 2 0}
    alert_rule_test:
      - eval_time: 2m
        alertname: GpubudgetDeviceFault
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: 1}
            exp_annotations:
              summary: Device 1 on a is lost, or its driver hangs
              description: Its requests fail. gpubudget status gives the reason.
      - eval_time: 2m
        alertname: GpubudgetJournalFault
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: gpubudgetd on a cannot write its journal
              description: gpubudget status gives the reason. Mend it before the daemon restarts.
      - eval_time: 2m
        alertname: GpubudgetBuffersLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: 0}
            exp_annotations:
              summary: "Buffers lost in a restart on device 0 of a: 2"
              description: gpubudget status names them. Their owners must free them and load them again.

  - name: unmanaged use of more than a quarter of a device
    interval: 1m
    input_series:
      - {series: 'gpubudget_device_memory_bytes{instance="a", device="0"}', values: 100x15}
      - {series: 'gpubudget_device_memory_bytes{instance="b", device="0"}', values: 160x15}
      - {series: 'gpubudget_device_unmanaged_bytes{instance="a", device="0"}', values: 40x15}
      - {series: 'gpubudget_device_unmanaged_bytes{instance="b", device="0"}', values: 40x15}
    alert_rule_test:
      - {eval_time: 14m, alertname: GpubudgetUnmanagedUse, exp_alerts: []}
      - eval_time: 15m
        alertname: GpubudgetUnmanagedUse
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: 0}
            exp_annotations:
              summary: 40% of device 0 on a is used outside the budget
              description: No limit applies to those programs. gpubudget status lists them as unmanaged.

  - name: a wait of more than two hours
    interval: 1m
    input_series:
      - {series: 'gpubudget_longest_wait_seconds{instance="a", device="0"}', values: 7200 7260}
      - {series: 'gpubudget_longest_wait_seconds{instance="b", device="0"}', values: 7140 7200}
    alert_rule_test:
      - eval_time: 1m
        alertname: GpubudgetLongWait
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: 0}
            exp_annotations:
              summary: A request has waited 2h 1m 0s for device 0 on a
              description: gpubudget top shows the queue, and who holds the memory.

  - name: a large unused reservation, only where somebody waits
    interval: 1m
    input_series:
      - {series: 'gpubudget_device_budget_bytes{instance="a", device="0"}', values: 100x60}
      - {series: 'gpubudget_device_budget_bytes{instance="b", device="0"}', values: 100x60}
      - {series: 'gpubudget_user_reserved_bytes{instance="a", device="0", user="ada"}', values: 50x60}
      - {series: 'gpubudget_user_reserved_bytes{instance="a", device="0", user="bob"}', values: 25x60}
      - {series: 'gpubudget_user_reserved_bytes{instance="b", device="0", user="ada"}', values: 50x60}
      - {series: 'gpubudget_waiters{instance="a", device="0"}', values: 1x60}
      - {series: 'gpubudget_waiters{instance="b", device="0"}', values: 0x60}
    alert_rule_test:
      - eval_time: 1h
        alertname: GpubudgetIdleReservation
        exp_alerts:
          - exp_labels: {severity: info, instance: a, device: 0, user: ada}
            exp_annotations:
              summary: ada keeps 50% of device 0 on a reserved and unused while others wait
              description: gpubudget release takes a job's unspent reservation back.

  - name: a deadlock, and not another refusal or a counter that a restart reset
    interval: 1m
    input_series:
      - {series: 'gpubudget_refusals_total{instance="a", device="0", reason="deadlock"}', values: 0 0 1x20}
      - {series: 'gpubudget_refusals_total{instance="b", device="0", reason="deadlock"}', values: 4 4 0x20}
      - {series: 'gpubudget_refusals_total{instance="b", device="0", reason="no_room"}', values: 0+9x22}
    alert_rule_test:
      - eval_time: 3m
        alertname: GpubudgetDeadlock
        exp_alerts:
          - exp_labels: {severity: info, instance: a, device: 0, reason: deadlock}
            exp_annotations:
              summary: Jobs on device 0 of a waited for each other
              description: One was refused. Jobs that reserve what they need before they start cannot deadlock.
      - {eval_time: 20m, alertname: GpubudgetDeadlock, exp_alerts: []}
