# Scores each registered version that has no test scores yet.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: jegal-evaluate-new
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 1800
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      backoffLimit: 0  # the next hour's run is the retry
      activeDeadlineSeconds: 43200
      template:
        metadata: {labels: {jegal/role: compute}}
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
          containers:
            - name: jegal
              image: jegal:0.4.0
              command: [jegal]
              args: [evaluate-new]
              envFrom:
                - configMapRef: {name: jegal}
                - secretRef: {name: jegal-mlflow-jobs}
                - secretRef: {name: jegal-s3, optional: true}
              env:
                # Torch would start a thread for each of the node's cores.
                - {name: OMP_NUM_THREADS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
              resources:
                requests: {ephemeral-storage: 10Gi}
                limits: {cpu: "2", memory: 8Gi}
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: cache, mountPath: /cache}
                - {name: shared-mem, mountPath: /dev/shm}
          volumes:
            - {name: cache, emptyDir: {}}
            - {name: shared-mem, emptyDir: {medium: Memory}}
