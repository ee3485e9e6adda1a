# A small cluster that needs nothing else: up to 6 CPUs of workers for each job, and S3 inside.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jegal
resources: [../../base]
components: [../../components/s3]
images:
  - {name: jegal, newName: jegal, newTag: 0.4.0}  # yours
