# One host with a GPU. Only Prefect and MinIO publish ports, on loopback; Dask stays on the project's private network.
name: camu

x-camu: &camu
  build: { context: .., dockerfile: deployments/Dockerfile }
  restart: unless-stopped
  init: true

services:
  server:
    <<: *camu
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?choose one}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/prefect"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/health')"]
      start_period: 3m
      interval: 10s

  worker:
    <<: *camu
    command:
      - sh
      - -ec
      - |
        prefect work-pool create camu --type process --overwrite
        prefect --no-prompt deploy --all --prefect-file "$$(python -c 'from camu_lib.utils.files import DEPLOYMENTS_PATH; print(DEPLOYMENTS_PATH)')"
        exec prefect worker start --pool camu
    environment:
      PREFECT_API_URL: http://server:4200/api
      PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?choose one}
      CAMU_PROFILE: ${CAMU_PROFILE:-compact}
      CAMU_CLUSTER__SCHEDULER: tcp://scheduler:8786
      CAMU_SCAN__SOURCE: s3://uploads
      CAMU_S3__ENDPOINT_URL: http://minio:9000
      AWS_ACCESS_KEY_ID: camu
      AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?choose one}
    volumes: ["home:/data", "weights:/weights"]
    gpus: all # a retrain's gradient descent runs here
    depends_on:
      server: { condition: service_healthy }
      scheduler: { condition: service_started }

  scheduler:
    <<: *camu
    command: dask scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0

  gpus:
    <<: *camu
    command: camu workers tcp://scheduler:8786 --gpus ${GPUS:-1}
    volumes: ["weights:/weights"]
    gpus: all
    depends_on: [scheduler]

  minio:
    build:
      context: .
      dockerfile: minio.Dockerfile
      args:
        MINIO_IMAGE: ${MINIO_IMAGE:-conda-forge-minio}
    restart: unless-stopped
    entrypoint: [sh, -c, "mkdir -p /data/uploads && exec minio server /data --console-address :9001"]
    environment:
      MINIO_ROOT_USER: camu
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?choose one}
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:9001:9001"]
    volumes: ["uploads:/data"]

volumes: { home: {}, weights: {}, prefect: {}, uploads: {} }
