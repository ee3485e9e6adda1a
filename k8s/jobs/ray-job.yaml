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
  submitterPodTemplate:
    metadata: {labels: {jegal/role: compute}}
    spec:
      restartPolicy: Never
      serviceAccountName: jegal
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ray-job-submitter
          image: jegal:0.3.0
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
