# Turns an overlay into its five jobs, which take its namespace, image and Ray cluster.
# Start one with: kubectl apply -k k8s/overlays/cpu-jobs -l jegal/job=train
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [preprocess.yaml, pretrain.yaml, train.yaml, sweep.yaml, evaluate.yaml]
patches:
  - path: ray-job.yaml
    target: {kind: RayJob}
  # KubeRay refuses this in a RayJob's cluster.
  - target: {kind: RayCluster}
    patch: |
      - {op: remove, path: /spec/upgradeStrategy}
  # The rest of the overlay is read, and left out of the output.
  - target: {labelSelector: "!jegal/job"}
    patch: |
      kind: Any
      metadata: {name: any, annotations: {config.kubernetes.io/local-config: "true"}}
replacements:
  - source: {kind: RayCluster, fieldPath: spec}
    targets:
      - {select: {kind: RayJob}, fieldPaths: [spec.rayClusterSpec], options: {create: true}}
  - source: {kind: RayCluster, fieldPath: spec.headGroupSpec.template.spec.containers.0.image}
    targets:
      - {select: {kind: RayJob}, fieldPaths: [spec.submitterPodTemplate.spec.containers.0.image]}
      - select: {kind: Job}
        fieldPaths: [spec.template.spec.containers.0.image, spec.template.spec.initContainers.0.image]
  - source: {kind: RayCluster, fieldPath: spec.headGroupSpec.template.spec.volumes}
    targets:
      - {select: {kind: Job}, fieldPaths: [spec.template.spec.volumes]}
  - source: {kind: RayCluster, fieldPath: metadata.namespace}
    targets:
      - {select: {labelSelector: jegal/job}, fieldPaths: [metadata.namespace], options: {create: true}}
