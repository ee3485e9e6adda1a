# A small cluster that needs nothing else: up to 8 CPUs of workers on one node, and S3 inside.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jegal
resources: [../../base]
components: [../../components/s3, ../../components/one-node]
images:
  - {name: jegal, newName: jegal, newTag: 0.3.0}  # yours
