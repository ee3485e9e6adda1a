apiVersion: v1
kind: Service
metadata:
  name: jegal-postgres
spec:
  selector: {jegal/role: postgres}
  ports: [{name: postgres, port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: jegal-postgres
spec:
  serviceName: jegal-postgres
  selector: {matchLabels: {jegal/role: postgres}}
  template:
    metadata: {labels: {jegal/role: postgres}}
    spec:
      serviceAccountName: jegal
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:18.6
          env:
            - {name: POSTGRES_USER, value: mlflow}
            - {name: PGDATA, value: /var/lib/postgresql/18/docker}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: jegal-postgres, key: PGPASSWORD}}
          ports: [{containerPort: 5432}]
          startupProbe:
            exec: &ready {command: [pg_isready, --host=127.0.0.1, --username=mlflow]}
            failureThreshold: 60
            timeoutSeconds: 5
          readinessProbe: {exec: *ready, timeoutSeconds: 5}
          livenessProbe: {exec: *ready, timeoutSeconds: 5, failureThreshold: 6}
          resources:
            requests: {cpu: 100m, memory: 512Mi, ephemeral-storage: 256Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
