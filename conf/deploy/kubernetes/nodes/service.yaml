apiVersion: v1
kind: Service
metadata:
  name: keygate
spec:
  # Agents have no DNS, so the address is fixed. Choose a free one near the start of your cluster's range for
  # Services, and put it in the agents' hostAliases too.
  clusterIP: 10.96.0.80
  selector: {app.kubernetes.io/name: keygate}
  ports:
    - {name: proxy, port: 8080, targetPort: proxy}
    - {name: admin, port: 8081, targetPort: admin}
