apiVersion: apps/v1
kind: Deployment
metadata:
  name: keygate
spec:
  replicas: 3
  # An old node goes only once its successor has been ready for a while.
  minReadySeconds: 10
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: keygate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: keygate}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # More than the preStop sleep and the policy's shutdown_timeout together.
      terminationGracePeriodSeconds: 330
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: keygate}
      initContainers:
        - name: init
          image: images.example.com/keygate:TAG
          args: [init, --config, /etc/keygate/keygate.ini]
          env: &env
            # No pod of a Deployment has an earlier one's name, so each name in the log is one chain.
            - name: KEYGATE_NODE
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: state, mountPath: /var/lib/keygate}
            - {name: scratch, mountPath: /tmp}
            - {name: policy, mountPath: /etc/keygate, readOnly: true}
            - {name: store, mountPath: /run/keygate/store, readOnly: true}
            - {name: admin-tls, mountPath: /run/keygate/admin-tls, readOnly: true}
      containers:
        - name: keygate
          image: images.example.com/keygate:TAG
          args: [serve, --config, /etc/keygate/keygate.ini]
          env: *env
          securityContext: *confined
          volumeMounts: *mounts
          ports:
            - {name: proxy, containerPort: 8080}
            - {name: admin, containerPort: 8081}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {scheme: HTTPS, port: admin, path: /healthz}
            periodSeconds: 2
            failureThreshold: 60
          # This passes while PostgreSQL is away, which a restart would not mend.
          livenessProbe:
            httpGet: {scheme: HTTPS, port: admin, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {scheme: HTTPS, port: admin, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          # At SIGTERM a node stops listening, so it first serves on until every machine has dropped it from the Service.
          lifecycle:
            preStop:
              sleep: {seconds: 15}
      volumes:
        # In memory, since it holds the CA's key and the database's URL. All that must last is in PostgreSQL.
        - name: state
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        - name: scratch
          emptyDir: {}
        - name: policy
          configMap: {name: keygate-policy}
        - name: store
          secret: {secretName: keygate-store, defaultMode: 0440}
        - name: admin-tls
          secret: {secretName: keygate-admin-tls, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: keygate
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: keygate}
