# A namespace whose pods reach only keygate: kubectl apply -k conf/deploy/kubernetes/agents
# Start pods like ../agent-pod.yaml only after this is in force.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agents
resources: [namespace.yaml, network-policy.yaml, service-account.yaml]
