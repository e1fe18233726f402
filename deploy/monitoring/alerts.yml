# Alerts for any number of machines, scraped as the job "gpubudget".
# A full device is not among them, nor is a job that meets its own limit: that is the daemon at work.
groups:
  - name: gpubudget
    rules:
      - alert: GpubudgetDown
        expr: up{job="gpubudget"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "gpubudgetd on {{ $labels.instance }} does not answer"
          description: "If it is down, nothing new is granted there. See systemctl status gpubudgetd."

      - alert: GpubudgetRestarting
        expr: changes(process_start_time_seconds{job="gpubudget"}[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "gpubudgetd on {{ $labels.instance }} restarted {{ $value }} times in 15 minutes"
          description: "See journalctl -u gpubudgetd."

      - alert: GpubudgetDeviceFault
        expr: gpubudget_device_fault == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Device {{ $labels.device }} on {{ $labels.instance }} is lost, or its driver hangs"
          description: "Its requests fail. gpubudget status gives the reason."

      - alert: GpubudgetJournalFault
        expr: gpubudget_journal_fault == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "gpubudgetd on {{ $labels.instance }} cannot write its journal"
          description: "gpubudget status gives the reason. Mend it before the daemon restarts."

      - alert: GpubudgetBuffersLost
        expr: gpubudget_lost_buffers > 0
        labels: {severity: warning}
        annotations:
          summary: "Buffers lost in a restart on device {{ $labels.device }} of {{ $labels.instance }}: {{ $value }}"
          description: "gpubudget status names them. Their owners must free them and load them again."

      - alert: GpubudgetUnmanagedUse
        expr: gpubudget_device_unmanaged_bytes / gpubudget_device_memory_bytes > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of device {{ $labels.device }} on {{ $labels.instance }}
            is used outside the budget
          description: "No limit applies to those programs. gpubudget status lists them as unmanaged."

      - alert: GpubudgetLongWait
        expr: gpubudget_longest_wait_seconds > 2 * 3600
        labels: {severity: warning}
        annotations:
          summary: >-
            A request has waited {{ $value | humanizeDuration }} for device {{ $labels.device }}
            on {{ $labels.instance }}
          description: "gpubudget top shows the queue, and who holds the memory."

      - alert: GpubudgetIdleReservation
        expr: >-
          gpubudget_user_reserved_bytes / ignoring (user) group_left gpubudget_device_budget_bytes > 0.25
          and ignoring (user) gpubudget_waiters > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $labels.user }} keeps {{ $value | humanizePercentage }} of device {{ $labels.device }}
            on {{ $labels.instance }} reserved and unused while others wait
          description: "gpubudget release takes a job's unspent reservation back."

      - alert: GpubudgetDeadlock
        expr: increase(gpubudget_refusals_total{reason="deadlock"}[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "Jobs on device {{ $labels.device }} of {{ $labels.instance }} waited for each other"
          description: "One was refused. Jobs that reserve what they need before they start cannot deadlock."
