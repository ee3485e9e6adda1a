# The long-running cluster, for `ray job submit`. Each RayJob gets its own cluster from this spec.
# KubeRay adds the probes, the token and the `ray start` commands, which state each pod's limits.
# A node keeps up to one CPU and a quarter of its memory for itself, so pods ask for the rest.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: jegal
spec:
  rayVersion: 2.61.0
  upgradeStrategy: {type: Recreate}  # or the head would keep its old image after an apply
  authOptions: {mode: token, secretName: jegal-ray}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
    resources:
      requests: {cpu: 100m, memory: 512Mi}
      limits: {cpu: 500m, memory: 512Mi}
    securityContext: &container {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "0", num-gpus: "0", memory: "0"}  # it runs the driver, and no work
    template:
      metadata: &metadata
        labels: {jegal/role: compute}
        annotations:  # a node autoscaler would otherwise move a busy pod to save a node
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          karpenter.sh/do-not-disrupt: "true"
      spec:
        serviceAccountName: jegal-head
        securityContext: &pod
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          fsGroup: 1000
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: {type: RuntimeDefault}
        terminationGracePeriodSeconds: 60
        initContainers: &sidecars
          # Copies the pod's logs to the workspace. It ends after Ray, however Ray ends.
          - name: logs
            image: &image jegal:0.4.0
            restartPolicy: Always
            command: [python, -m, jegal.cluster.pod_logs, /tmp/ray]
            envFrom: &environment
              - configMapRef: {name: jegal}
              - secretRef: {name: jegal-mlflow-jobs}
              - secretRef: {name: jegal-s3, optional: true}
            env:
              - &job
                name: JEGAL_JOB
                valueFrom: {fieldRef: {fieldPath: "metadata.labels['ray.io/cluster']"}}
            resources:
              requests: {cpu: 20m, memory: 128Mi}
              limits: {cpu: 500m, memory: 512Mi}
            securityContext: *container
            volumeMounts: &mounts
              - {name: cache, mountPath: /cache}
              - {name: shared-mem, mountPath: /dev/shm}
              - {name: ray-logs, mountPath: /tmp/ray}
        containers:
          - name: ray
            image: *image
            envFrom: *environment
            env:
              - *job
              # What the groups below can grow to. A job plans for that, as no worker is up yet.
              - {name: JEGAL_CPU_NODES, value: 2x3}  # pods x CPUs
              - {name: JEGAL_GPU_NODES, value: 0x7x1}  # pods x CPUs x GPUs
            resources:
              requests: {cpu: "1", memory: 4Gi, ephemeral-storage: 10Gi}
              limits: {cpu: "2", memory: 10Gi}
            securityContext: *container
            volumeMounts: *mounts
        volumes: &volumes
          - {name: cache, emptyDir: {}}
          # For Ray's objects, NCCL and the loader's batches. It can grow to the pod's memory limit.
          - {name: shared-mem, emptyDir: {medium: Memory}}
          - {name: ray-logs, emptyDir: {}}  # KubeRay gives the volume of this name to the autoscaler
  workerGroupSpecs:
    - groupName: cpu  # for nodes of 4 CPUs and 16 GiB
      minReplicas: 0
      maxReplicas: 2
      rayStartParams: {num-gpus: "0"}
      template:
        metadata: *metadata
        spec:
          serviceAccountName: jegal
          securityContext: *pod
          terminationGracePeriodSeconds: 60
          initContainers: *sidecars
          containers:
            - name: ray
              image: *image
              envFrom: *environment
              resources:
                requests: {ephemeral-storage: 20Gi}
                limits: {cpu: "3", memory: 10Gi}
              securityContext: *container
              volumeMounts: *mounts
          volumes: *volumes
    - groupName: gpu  # for nodes with 8 CPUs and 32 GiB for each GPU
      minReplicas: 0
      maxReplicas: 0
      rayStartParams: {}
      labels: {jegal/gpu: "true"}  # work that needs no GPU avoids Ray nodes with this label
      template:
        metadata: *metadata
        spec:
          serviceAccountName: jegal
          securityContext: *pod
          terminationGracePeriodSeconds: 60
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          initContainers: *sidecars
          containers:
            - name: ray
              image: *image
              envFrom: *environment
              resources:
                requests: {ephemeral-storage: 20Gi}
                limits: {cpu: "7", memory: 24Gi, nvidia.com/gpu: "1"}
              securityContext: *container
              volumeMounts: *mounts
          volumes: *volumes
