apiVersion: 1
providers:
  - name: tidemix
    type: file
    options: {path: /etc/grafana/dashboards}
