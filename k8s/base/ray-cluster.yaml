# The long-running cluster, for `ray job submit`. Each RayJob gets its own cluster from this spec.
# KubeRay adds the probes, the token and the `ray start` commands.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: jegal
spec:
  rayVersion: 2.61.0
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
    rayStartParams: {num-cpus: "0"}  # it runs the job's driver, and no work
    template:
      metadata: &labels {labels: {jegal/role: compute}}
      spec:
        serviceAccountName: jegal-head
        securityContext: &pod
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          fsGroup: 1000
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: &image jegal:0.3.0
            envFrom: &environment
              - configMapRef: {name: jegal}
              - secretRef: {name: jegal-mlflow-jobs}
              - secretRef: {name: jegal-s3, optional: true}
            env:
              # What the groups below can grow to. A job plans for that, as no worker is up yet.
              - {name: JEGAL_CPU_NODES, value: 2x4}  # pods x CPUs
              - {name: JEGAL_GPU_NODES, value: 0x8x1}  # pods x CPUs x GPUs
            resources:
              requests: {cpu: "1", memory: 4Gi}
              limits: {cpu: "2", memory: 12Gi}
            securityContext: *container
            volumeMounts: &mounts
              - {name: cache, mountPath: /cache}
              - {name: shared-mem, mountPath: /dev/shm}
        volumes: &volumes
          - {name: cache, persistentVolumeClaim: {claimName: jegal-cache}}
          - {name: shared-mem, emptyDir: {medium: Memory}}  # within the pod's memory limit
  workerGroupSpecs:
    - groupName: cpu
      minReplicas: 0
      maxReplicas: 2
      rayStartParams: {}
      template:
        metadata: *labels
        spec:
          serviceAccountName: jegal
          securityContext: *pod
          containers:
            - name: ray
              image: *image
              envFrom: *environment
              resources:
                limits: {cpu: "4", memory: 12Gi}
              securityContext: *container
              volumeMounts: *mounts
          volumes: *volumes
    - groupName: gpu
      minReplicas: 0
      maxReplicas: 0
      rayStartParams: {}
      template:
        metadata: *labels
        spec:
          serviceAccountName: jegal
          securityContext: *pod
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          containers:
            - name: ray
              image: *image
              envFrom: *environment
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
              securityContext: *container
              volumeMounts: *mounts
          volumes: *volumes
