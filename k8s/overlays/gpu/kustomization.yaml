# Up to 126 CPUs and 4 GPUs for each job, on nodes of at least 8 CPUs and 32 GiB. Needs an S3 bucket.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jegal
resources: [../../base]
images:
  - {name: jegal, newName: jegal, newTag: 0.4.0}  # yours
patches:
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: jegal}
      data:  # yours; for a store other than AWS, add AWS_ENDPOINT_URL
        AWS_DEFAULT_REGION: us-east-1
        JEGAL_WORKSPACE: s3://YOUR-BUCKET/workspace
        MLFLOW_ARTIFACTS_DESTINATION: s3://YOUR-BUCKET/mlflow
  # The head and the CPU pods.
  - target: {kind: RayCluster}
    patch: |
      - op: replace
        path: /spec/headGroupSpec/template/spec/containers/0/resources
        value:
          requests: {cpu: "2", ephemeral-storage: 10Gi}
          limits: {cpu: "4", memory: 12Gi}
      - {op: replace, path: /spec/workerGroupSpecs/0/maxReplicas, value: 18}
      - op: replace
        path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources/limits
        value: {cpu: "7", memory: 24Gi}
      - op: replace
        path: /spec/headGroupSpec/template/spec/containers/0/env/1
        value: {name: JEGAL_CPU_NODES, value: 18x7}
  # The GPU pods. Give each all of a node's GPUs, since GPUs in separate pods talk through sockets.
  # For two nodes of 4: maxReplicas 2; 28 CPUs, 96Gi and 4 GPUs; and 2x28x4.
  - target: {kind: RayCluster}
    patch: |
      - {op: replace, path: /spec/workerGroupSpecs/1/maxReplicas, value: 4}
      - op: replace
        path: /spec/workerGroupSpecs/1/template/spec/containers/0/resources/limits
        value: {cpu: "7", memory: 24Gi, nvidia.com/gpu: "1"}
      - op: replace
        path: /spec/headGroupSpec/template/spec/containers/0/env/2
        value: {name: JEGAL_GPU_NODES, value: 4x7x1}
