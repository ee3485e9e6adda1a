# The environment of every pod that runs jegal's image. Secrets come from k8s/secrets.sh.
apiVersion: v1
kind: ConfigMap
metadata:
  name: jegal
data:
  AWS_DEFAULT_REGION: us-east-1
  JEGAL_WORKSPACE: s3://YOUR-BUCKET/workspace
  MLFLOW_ARTIFACTS_DESTINATION: s3://YOUR-BUCKET/mlflow
  MLFLOW_TRACKING_URI: http://jegal-mlflow:5000
  JEGAL_CACHE: /cache/jegal
  HF_HOME: /cache/huggingface
  # Folders that outlive a pod, separated by colons. Results anywhere else on its disk are refused.
  JEGAL_VOLUMES: ""
