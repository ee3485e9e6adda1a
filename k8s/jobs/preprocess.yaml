apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: preprocess
  labels: {jegal/job: preprocess}
spec:
  entrypoint: >-
    python -m jegal.cluster.entrypoint
    jegal preprocess s3://jegal/videos --out s3://jegal/corpus
