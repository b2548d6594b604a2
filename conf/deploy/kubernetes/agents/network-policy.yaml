# Every pod of the namespace takes no connection, and can make one only to keygate. There is no DNS, since a name
# can carry data out. Policies add up, so put no other in this namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-keygate
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: keygate}
          podSelector:
            matchLabels: {app.kubernetes.io/name: keygate}
      ports:
        - {protocol: TCP, port: 8080}
        # The admin port, for the containers that hold the pod's token. It answers no call without one.
        - {protocol: TCP, port: 8081}
