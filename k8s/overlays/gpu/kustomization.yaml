# Up to 128 CPUs and 4 GPUs for each job. Needs an S3 bucket, and ReadWriteMany storage.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jegal
resources: [../../base]
images:
  - {name: jegal, newName: jegal, newTag: 0.3.0}  # yours
patches:
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: jegal}
      data:  # yours; for a store other than AWS, add AWS_ENDPOINT_URL
        AWS_DEFAULT_REGION: us-east-1
        JEGAL_WORKSPACE: s3://jegal/workspace
        MLFLOW_ARTIFACTS_DESTINATION: s3://jegal/mlflow
  # The head's JEGAL_CPU_NODES and JEGAL_GPU_NODES must say what the groups do.
  - target: {kind: RayCluster}
    patch: |
      - {op: replace, path: /spec/workerGroupSpecs/0/maxReplicas, value: 16}
      - op: replace
        path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources/limits
        value: {cpu: "8", memory: 24Gi}
      - {op: replace, path: /spec/workerGroupSpecs/1/maxReplicas, value: 4}
      - op: replace
        path: /spec/headGroupSpec/template/spec/containers/0/env
        value: [{name: JEGAL_CPU_NODES, value: 16x8}, {name: JEGAL_GPU_NODES, value: 4x8x1}]
      - op: replace
        path: /spec/headGroupSpec/template/spec/containers/0/resources
        value: {requests: {cpu: "2", memory: 12Gi}, limits: {cpu: "4", memory: 24Gi}}
