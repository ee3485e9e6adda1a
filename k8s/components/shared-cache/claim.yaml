apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: jegal-cache
spec:
  # Add a storageClassName of shared files. A cloud's default class is a disk for one node.
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 30Gi}}
