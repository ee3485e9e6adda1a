#!/usr/bin/env bash
# Prints new random secrets as NAME=VALUE lines, for Kubernetes, Compose and `make stack`.
set -euo pipefail
echo MLFLOW_TRACKING_USERNAME=jobs
for name in MLFLOW_TRACKING_PASSWORD MLFLOW_AUTH_ADMIN_PASSWORD MLFLOW_FLASK_SERVER_SECRET_KEY \
  PGPASSWORD RAY_AUTH_TOKEN AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY; do
  value=$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n')
  echo "$name=$value"
done
