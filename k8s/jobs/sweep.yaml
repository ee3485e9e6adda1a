apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sweep
  labels: {jegal/job: sweep}
spec:
  entrypoint: >-
    python -m jegal.cluster.entrypoint
    jegal sweep s3://jegal/corpus --trials 16
