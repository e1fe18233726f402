# What to add to Prometheus's configuration. The alerts and the dashboard expect this job's name.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: gpubudget
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9479"]  # each machine's `metrics` address
