# It needs no role in Kubernetes. keygate's policy says what its pods may have.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: agent
automountServiceAccountToken: false
