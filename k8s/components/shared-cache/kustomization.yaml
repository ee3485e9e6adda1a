# One volume at /cache for all pods, so that a pretrained model is downloaded only once.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [claim.yaml]
patches:
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: jegal}
      data: {JEGAL_VOLUMES: /cache}
  - target: {kind: RayCluster}
    patch: |
      - op: replace
        path: /spec/headGroupSpec/template/spec/volumes/0
        value: &cache {name: cache, persistentVolumeClaim: {claimName: jegal-cache}}
      - {op: replace, path: /spec/workerGroupSpecs/0/template/spec/volumes/0, value: *cache}
      - {op: replace, path: /spec/workerGroupSpecs/1/template/spec/volumes/0, value: *cache}
  - target: {kind: CronJob}
    patch: |
      - op: replace
        path: /spec/jobTemplate/spec/template/spec/volumes/0
        value: {name: cache, persistentVolumeClaim: {claimName: jegal-cache}}
