# An agent with a sandbox of its own. Change the images and the last container's args, and keep the rest.
apiVersion: v1
kind: Pod
metadata:
  name: agent
  namespace: agents
spec:
  restartPolicy: OnFailure
  serviceAccountName: agent
  automountServiceAccountToken: false
  enableServiceLinks: false
  # The agent could otherwise read the token through /proc.
  shareProcessNamespace: false
  # The Service's address. Any other name fails at once.
  hostAliases:
    - {ip: 10.96.0.80, hostnames: [keygate.keygate.svc]}
  dnsPolicy: None
  dnsConfig: {nameservers: [127.0.0.1]}
  # For another user, change it here and not in one container: only its owner can read /keygate/with-env.
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    # Turns the pod's token into /keygate/with-env and /keygate/bundle.pem. Run again, it gets the same sandbox.
    - name: sandbox
      image: images.example.com/keygate:TAG
      args: [sandbox, create, $(POD_NAME), --ttl, 15m, --proxy-host, "keygate.keygate.svc:8080", --save, /keygate]
      env: &env
        - {name: KEYGATE_SERVER, value: "https://keygate.keygate.svc:8081"}
        - {name: KEYGATE_SERVER_CA, value: /run/keygate/ca.pem}
        - {name: KEYGATE_TOKEN_FILE, value: /run/keygate/token}
        - name: POD_NAME
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
      securityContext: &confined
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: identity, mountPath: /run/keygate, readOnly: true}
        - {name: environment, mountPath: /keygate}
    # Runs beside the agent. It renews the sandbox, and revokes it when the pod ends.
    - name: hold
      image: images.example.com/keygate:TAG
      restartPolicy: Always
      args: [sandbox, hold, $(POD_NAME), --ttl, 15m]
      env: *env
      securityContext: *confined
      resources:
        requests: {cpu: 1m, memory: 16Mi}
      volumeMounts:
        - {name: identity, mountPath: /run/keygate, readOnly: true}
  containers:
    - name: agent
      image: images.example.com/your-agent:TAG
      command: [/keygate/with-env]
      args: [curl, -sS, "http://keygate.internal/"]
      workingDir: /work
      env:
        - {name: HOME, value: /work}
      securityContext: *confined
      volumeMounts:
        - {name: environment, mountPath: /keygate, readOnly: true}
        - {name: work, mountPath: /work}
        - {name: scratch, mountPath: /tmp}
  volumes:
    - name: identity
      projected:
        sources:
          # With its own audience, the token is good for keygate and not for Kubernetes.
          - serviceAccountToken: {path: token, audience: keygate, expirationSeconds: 600}
          - configMap: {name: keygate-admin-ca}
    - name: environment
      emptyDir: {medium: Memory, sizeLimit: 4Mi}
    - name: work
      emptyDir: {}
    - name: scratch
      emptyDir: {}
