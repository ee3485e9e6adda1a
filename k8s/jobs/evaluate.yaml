# One pod and no Ray cluster. `jegal submit` makes its plain Jobs from this file.
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  labels: {jegal/job: evaluate}
spec:
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      # A user's mistake, which another try would only repeat.
      - {action: FailJob, onExitCodes: {containerName: jegal, operator: In, values: [2]}}
  activeDeadlineSeconds: 43200
  ttlSecondsAfterFinished: 604800
  template:
    metadata:
      labels: {jegal/role: compute}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      restartPolicy: Never
      serviceAccountName: jegal
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Copies the pod's logs to the workspace.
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
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {cpu: 500m, memory: 512Mi}
          securityContext: &container {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: &mounts
            - {name: cache, mountPath: /cache}
            - {name: shared-mem, mountPath: /dev/shm}
            - {name: ray-logs, mountPath: /tmp/ray}
      containers:
        - name: jegal
          image: *image
          command: [bash, -o, pipefail, -c, 'jegal "$@" 2>&1 | tee /tmp/ray/job.log', jegal]
          args: [evaluate, "models:/jegal@champion", "s3://jegal/corpus"]
          envFrom: *environment
          env:
            - *job
            # Torch would start a thread for each of the node's cores.
            - {name: OMP_NUM_THREADS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
          resources:
            requests: {ephemeral-storage: 20Gi}
            limits: {cpu: "2", memory: 8Gi}
          securityContext: *container
          volumeMounts: *mounts
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: shared-mem, emptyDir: {medium: Memory}}
        - {name: ray-logs, emptyDir: {}}
