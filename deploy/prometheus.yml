scrape_configs:
  - job_name: vicinal
    scrape_interval: 15s
    dns_sd_configs:
      - names: [servers]
        type: A
        port: 9464
