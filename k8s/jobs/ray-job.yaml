# What all RayJobs share: those beside this file, and those of `jegal submit`.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: any
spec:
  submissionMode: K8sJobMode
  backoffLimit: 2  # each try is the same command on a new cluster, so it resumes
  preRunningDeadlineSeconds: 3600
  activeDeadlineSeconds: 604800
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  # KubeRay ends a job for good once its head has not answered for 300 s, but retries one whose
  # submitter has failed. So the submitter watches the head, and fails within 140 s of its loss.
  submitterConfig: {backoffLimit: 0}
  submitterPodTemplate:
    metadata:
      labels: {jegal/role: compute}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 5
      affinity:
        podAntiAffinity:  # it must outlive the head's node
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                labelSelector: {matchLabels: {ray.io/node-type: head}}
                topologyKey: kubernetes.io/hostname
      serviceAccountName: jegal
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ray-job-submitter
          image: jegal:0.4.0
          livenessProbe:  # which also fails on a new head, since that does not know the job
            exec:
              command:
                - sh
                - -c
                - ray job status --address "http://$RAY_DASHBOARD_ADDRESS" "$RAY_JOB_SUBMISSION_ID"
            periodSeconds: 20
            timeoutSeconds: 20
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 512Mi, ephemeral-storage: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
