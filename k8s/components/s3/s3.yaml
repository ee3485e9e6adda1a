apiVersion: v1
kind: Service
metadata:
  name: jegal-s3
spec:
  selector: {jegal/role: s3}
  ports: [{name: s3, port: 8333}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: jegal-s3
spec:
  serviceName: jegal-s3
  selector: {matchLabels: {jegal/role: s3}}
  template:
    metadata: {labels: {jegal/role: s3}}
    spec:
      serviceAccountName: jegal
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: s3
          image: chrislusf/seaweedfs:4.18
          command: [weed, server]
          args:
            - -dir=/data
            # Only the S3 gateway asks for keys, so the rest stays on loopback.
            - -ip=127.0.0.1
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port.iceberg=0
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=1024
            - -volume.max=0
          envFrom: [{secretRef: {name: jegal-s3}}]
          ports: [{containerPort: 8333}]
          startupProbe:
            httpGet: &health {path: /healthz, port: 8333}
            failureThreshold: 30
          readinessProbe: {httpGet: *health, timeoutSeconds: 5}
          livenessProbe: {httpGet: *health, timeoutSeconds: 10, failureThreshold: 6}
          resources:
            requests: {cpu: 250m, memory: 1Gi, ephemeral-storage: 256Mi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 200Gi}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: s3
spec:
  podSelector: {matchLabels: {jegal/role: s3}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchExpressions: [{key: jegal/role, operator: In, values: [compute, mlflow]}]}
      ports: [{port: 8333}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: s3-clients
spec:
  podSelector: {matchExpressions: [{key: jegal/role, operator: In, values: [compute, mlflow]}]}
  policyTypes: [Egress]
  egress:
    - to: [{podSelector: {matchLabels: {jegal/role: s3}}}]
      ports: [{port: 8333}]
