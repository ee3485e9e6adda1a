apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: pretrain
  labels: {jegal/job: pretrain}
spec:
  entrypoint: >-
    python -m jegal.cluster.entrypoint
    jegal pretrain s3://jegal/corpus
