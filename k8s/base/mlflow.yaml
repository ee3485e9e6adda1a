apiVersion: v1
kind: Service
metadata:
  name: jegal-mlflow
spec:
  selector: {jegal/role: mlflow}
  ports: [{name: http, port: 5000}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jegal-mlflow
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {jegal/role: mlflow}}
  template:
    metadata: {labels: {jegal/role: mlflow}}
    spec:
      serviceAccountName: jegal
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mlflow
          image: jegal:0.4.0
          command: [python, -m, jegal.registry.server]
          envFrom:
            - configMapRef: {name: jegal}
            - secretRef: {name: jegal-postgres}
            - secretRef: {name: jegal-mlflow-admin}
            - secretRef: {name: jegal-mlflow-jobs}
            - secretRef: {name: jegal-s3, optional: true}
          env:
            # The password is in PGPASSWORD, so no log or error that shows this address has it.
            - name: MLFLOW_BACKEND_STORE_URI
              value: postgresql+psycopg2://mlflow@jegal-postgres:5432/mlflow
            - {name: MLFLOW_HOST, value: 0.0.0.0}
            - {name: MLFLOW_WORKERS, value: "2"}
            - {name: MLFLOW_SERVER_ALLOWED_HOSTS, value: "jegal-mlflow:5000,localhost:*,127.0.0.1:*"}
          ports: [{containerPort: 5000}]
          startupProbe:
            httpGet: &health {path: /health, port: 5000}
            failureThreshold: 30
            timeoutSeconds: 5
          readinessProbe: {httpGet: *health, timeoutSeconds: 5}
          livenessProbe: {httpGet: *health, timeoutSeconds: 10, failureThreshold: 6}
          resources:
            requests: {cpu: 250m, memory: 1536Mi, ephemeral-storage: 2Gi}
            limits: {memory: 3Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
