# Workers, plain Jobs and servers never call the Kubernetes API.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jegal
automountServiceAccountToken: false
---
# A Ray head's autoscaler does. KubeRay binds its own role to this account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jegal-head
---
# For `jegal submit` from a script: `kubectl create token jegal-submitter`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jegal-submitter
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jegal-submitter
rules:
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [create, get, list, watch, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, watch, delete]}
  - {apiGroups: [ray.io], resources: [rayclusters], resourceNames: [jegal], verbs: [get]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # For the checks before a job starts.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [jegal], verbs: [get]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, resourcequotas], verbs: [list]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jegal-submitter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jegal-submitter}
subjects:
  - {kind: ServiceAccount, name: jegal-submitter}
  - {kind: Group, apiGroup: rbac.authorization.k8s.io, name: jegal-researchers}
---
# `kubectl port-forward` to MLflow, Ray and S3, and the keys to the last two.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jegal-tunnel
rules:
  - {apiGroups: [""], resources: [services, pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [jegal-ray, jegal-s3], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jegal-tunnel
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jegal-tunnel}
subjects:
  - {kind: Group, apiGroup: rbac.authorization.k8s.io, name: jegal-researchers}
