apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: train
  labels: {jegal/job: train}
spec:
  entrypoint: >-
    python -m jegal.cluster.entrypoint
    jegal train s3://jegal/corpus
