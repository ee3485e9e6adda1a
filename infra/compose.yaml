# The whole stack on one machine, reachable from 127.0.0.1 only. `make compose` starts it.
name: jegal

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?run make compose}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?run make compose}

x-client: &client
  <<: *s3-keys
  AWS_DEFAULT_REGION: us-east-1
  AWS_ENDPOINT_URL: http://s3:8333
  MLFLOW_TRACKING_USERNAME: ${MLFLOW_TRACKING_USERNAME:?run make compose}
  MLFLOW_TRACKING_PASSWORD: ${MLFLOW_TRACKING_PASSWORD:?run make compose}

x-jegal: &jegal
  image: jegal:0.4.0
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:18.6
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${PGPASSWORD:?run make compose}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      start_period: 1m

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway asks for keys, so the rest stays on loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
      -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: *s3-keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 1m

  mlflow:
    <<: *jegal
    build: {context: .., dockerfile: infra/Dockerfile}  # only here, since two builds would race
    command: [python, -m, jegal.registry.server]
    environment:
      <<: *client
      PGPASSWORD: ${PGPASSWORD:?run make compose}
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_AUTH_ADMIN_PASSWORD:?run make compose}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_FLASK_SERVER_SECRET_KEY:?run make compose}
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow@postgres:5432/mlflow
      MLFLOW_ARTIFACTS_DESTINATION: s3://jegal/mlflow
      MLFLOW_HOST: 0.0.0.0
      MLFLOW_WORKERS: "2"
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:*,127.0.0.1:*
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
      interval: 10s
      start_period: 2m

  ray:
    <<: *jegal
    pull_policy: never
    command: [ray, start, --head, --block, --dashboard-host=0.0.0.0]
    environment:
      <<: *client
      RAY_ADDRESS: 127.0.0.1:6379
      RAY_AUTH_MODE: token
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run make compose}
      MLFLOW_TRACKING_URI: http://mlflow:5000
      JEGAL_WORKSPACE: s3://jegal/workspace
      JEGAL_CACHE: /cache/jegal
      HF_HOME: /cache/huggingface
      JEGAL_VOLUMES: /cache
    shm_size: 8gb
    ports: ["127.0.0.1:8265:8265"]
    volumes: ["cache:/cache"]
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      test: [CMD, ray, health-check]
      interval: 30s
      start_period: 2m

volumes:
  postgres:
  s3:
  cache:
