apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sweep
  labels: {jegal/job: sweep}
spec:
  entrypoint: jegal sweep s3://jegal/corpus --trials 16
