# Everything that stays up. Its S3 is outside the cluster; components/s3 adds one inside.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jegal
resources:
  - namespace.yaml
  - settings.yaml
  - access.yaml
  - network.yaml
  - postgres.yaml
  - mlflow.yaml
  - ray-cluster.yaml
  - evaluate-new.yaml
