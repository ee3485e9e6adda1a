apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: train
  labels: {jegal/job: train}
spec:
  entrypoint: jegal train s3://jegal/corpus
