global:
  scrape_interval: 10s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  # One job to a deployment, with "tidemix" in its name: the alerts and the dashboard group by it.
  - job_name: tidemix
    static_configs:
      - targets: ["worker-1:9464", "worker-2:9464"]
