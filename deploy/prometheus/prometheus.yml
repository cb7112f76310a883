# For docker-compose.yml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: cmrelay
    static_configs:
      - targets: [cmrelay-1:8080, cmrelay-2:8080]
