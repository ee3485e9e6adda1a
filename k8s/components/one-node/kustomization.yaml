# For a cluster with no ReadWriteMany storage: all pods that mount the cache share one node.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: PersistentVolumeClaim, name: jegal-cache}
    patch: |
      - {op: replace, path: /spec/accessModes, value: [ReadWriteOnce]}
  - target: {kind: RayCluster}
    patch: |
      - op: add
        path: /spec/headGroupSpec/template/spec/affinity
        value: &together
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - labelSelector: {matchLabels: {jegal/role: compute}}
                topologyKey: kubernetes.io/hostname
      - {op: add, path: /spec/workerGroupSpecs/0/template/spec/affinity, value: *together}
      - {op: add, path: /spec/workerGroupSpecs/1/template/spec/affinity, value: *together}
replacements:
  - source: {kind: RayCluster, fieldPath: spec.headGroupSpec.template.spec.affinity}
    targets:
      - {select: {kind: CronJob}, fieldPaths: [spec.jobTemplate.spec.template.spec.affinity], options: {create: true}}
      - {select: {kind: Job}, fieldPaths: [spec.template.spec.affinity], options: {create: true}}
      - {select: {kind: RayJob}, fieldPaths: [spec.submitterPodTemplate.spec.affinity], options: {create: true}}
