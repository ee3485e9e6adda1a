"""Starting Ray, and submitting jobs to Kubernetes."""
