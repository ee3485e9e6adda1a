#!/usr/bin/env bash
# Makes the Secrets that the manifests name, with random values. One that exists is left alone.
# Usage: k8s/secrets.sh NAMESPACE [--s3]    (--s3: keys for the S3 inside the cluster)
set -euo pipefail
namespace=${1:?usage: k8s/secrets.sh NAMESPACE [--s3]}
values=$("$(dirname "$0")/../infra/secrets.sh")

secret() {  # NAME, and a pattern for its keys. Values go through a pipe, where `ps` cannot see them.
  found=$(kubectl -n "$namespace" get secret "$1" --ignore-not-found -o name)
  [ -n "$found" ] || grep -E "^($2)" <<<"$values" | sed 's/^RAY_AUTH_TOKEN=/auth_token=/' |
    kubectl -n "$namespace" create secret generic "$1" --from-env-file=/dev/stdin
}

secret jegal-ray RAY_
secret jegal-postgres PGPASSWORD
secret jegal-mlflow-admin 'MLFLOW_AUTH_|MLFLOW_FLASK_'
secret jegal-mlflow-jobs MLFLOW_TRACKING_
if [ "${2:-}" = --s3 ]; then secret jegal-s3 AWS_; fi
