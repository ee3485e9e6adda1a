apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nothing-but-dns
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: compute
spec:
  podSelector: {matchLabels: {jegal/role: compute}}
  policyTypes: [Ingress, Egress]
  ingress:
    # Ray and NCCL choose their own ports.
    - from: [{podSelector: {matchLabels: {jegal/role: compute}}}]
    # The operator asks a head how its job is doing.
    - from:
        - namespaceSelector: {}
          podSelector: {matchLabels: {app.kubernetes.io/component: kuberay-operator}}
      ports: [{port: 8265}]
  egress:
    - to: [{podSelector: {matchLabels: {jegal/role: compute}}}]
    - to: [{podSelector: {matchLabels: {jegal/role: mlflow}}}]
      ports: [{port: 5000}]
    # The model hub, S3 outside the cluster, and the Kubernetes API for the autoscaler.
    - ports: [{port: 443}, {port: 6443}, {port: 8443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mlflow
spec:
  podSelector: {matchLabels: {jegal/role: mlflow}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {jegal/role: compute}}}]
      ports: [{port: 5000}]
  egress:
    - to: [{podSelector: {matchLabels: {jegal/role: postgres}}}]
      ports: [{port: 5432}]
    # S3 outside the cluster.
    - ports: [{port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pod-identity
spec:
  podSelector: {matchExpressions: [{key: jegal/role, operator: In, values: [compute, mlflow]}]}
  policyTypes: [Egress]
  egress:
    # The agent of EKS Pod Identity, which gives a pod its role's keys. The node's own stay closed.
    - to: [{ipBlock: {cidr: 169.254.170.23/32}}, {ipBlock: {cidr: "fd00:ec2::23/128"}}]
      ports: [{port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postgres
spec:
  podSelector: {matchLabels: {jegal/role: postgres}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {jegal/role: mlflow}}}]
      ports: [{port: 5432}]
