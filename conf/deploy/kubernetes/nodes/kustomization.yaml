# keygate's nodes: kubectl apply -k conf/deploy/kubernetes/nodes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: keygate
resources: [namespace.yaml, deployment.yaml, service.yaml]
# The ConfigMap's name has a hash of the policy, so a new policy replaces the nodes one by one.
configMapGenerator:
  - name: keygate-policy
    # Make the second file with: kubectl get --raw /openid/v1/jwks
    files: [keygate.ini, cluster-keys.json]
