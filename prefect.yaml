# `camu up` deploys these. With your own server: prefect work-pool create camu --type process && prefect deploy --all
name: camu

build:
  - flows.schedules.from_settings:
      id: settings

# A worker runs the CAMU that is installed beside it.
pull: []

definitions:
  work_pool: &work_pool
    name: camu
    job_variables:
      env:
        PREFECT_LOGGING_EXTRA_LOGGERS: camu_lib

deployments:
  - name: scan
    entrypoint: flows.scan.scan
    work_pool: *work_pool
    concurrency_limit: 1
    parameters:
      max_hours: "{{ settings.scan_hours }}"
    schedules:
      - slug: scan
        cron: "{{ settings.scan }}"
        timezone: "{{ settings.time_zone }}"

  - name: retrain
    entrypoint: flows.retrain.retrain
    work_pool: *work_pool
    concurrency_limit: 1
    schedules:
      - slug: retrain
        cron: "{{ settings.retrain }}"
        timezone: "{{ settings.time_zone }}"
