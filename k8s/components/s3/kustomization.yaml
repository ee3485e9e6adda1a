# S3 inside the cluster: SeaweedFS on one volume, without replicas.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [s3.yaml]
patches:
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: jegal}
      data:
        AWS_ENDPOINT_URL: http://jegal-s3:8333
        JEGAL_WORKSPACE: s3://jegal/workspace
        MLFLOW_ARTIFACTS_DESTINATION: s3://jegal/mlflow
