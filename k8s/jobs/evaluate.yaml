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
  activeDeadlineSeconds: 43200
  ttlSecondsAfterFinished: 604800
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
          image: jegal:0.3.0
          command: [jegal]
          args: [evaluate, "models:/jegal@champion", "s3://jegal/corpus"]
          envFrom:
            - configMapRef: {name: jegal}
            - secretRef: {name: jegal-mlflow-jobs}
            - secretRef: {name: jegal-s3, optional: true}
          env:
            # Torch would start a thread for each of the node's cores.
            - {name: OMP_NUM_THREADS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
          resources:
            limits: {cpu: "2", memory: 8Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: shared-mem, mountPath: /dev/shm}
      volumes:
        - {name: cache, persistentVolumeClaim: {claimName: jegal-cache}}
        - {name: shared-mem, emptyDir: {medium: Memory}}
