# Pretrained models, downloaded once for all pods.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: jegal-cache
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 30Gi}}
