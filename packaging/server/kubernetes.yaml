# Runs `cordon serve` in the cluster, with a Pod for each sandbox. Apply Cordon's other
# kubernetes.yaml first, create the Secret cordon-keys, and set the two images below.
# The server has a namespace of its own, because its rights include exec in every sandbox's Pod.
apiVersion: v1
kind: Namespace
metadata:
  name: cordon-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cordon-serve, namespace: cordon-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cordon-serve, namespace: cordon}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cordon}
subjects:
  - {kind: ServiceAccount, name: cordon-serve, namespace: cordon-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cordon-serve, namespace: cordon-system}
data:
  # The server's policy. A change needs `kubectl rollout restart`.
  policy.toml: |
    backend = "kubernetes"
    image = "python:3.12"
    backend-option = ["namespace=cordon"]

    [limits]
    memory = "2G"
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: own
    contexts: [{name: own, context: {cluster: own, user: own}}]
    clusters:
      - name: own
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users: [{name: own, user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: cordon-serve, namespace: cordon-system}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cordon-serve, namespace: cordon-system}
spec:
  # Only one server can use a state directory.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: cordon-serve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cordon-serve}
    spec:
      serviceAccountName: cordon-serve
      # The Pod's pause process then reaps the supervisors of sandboxes that have ended.
      shareProcessNamespace: true
      # Time to fetch the sandboxes' files, which would be lost with their Pods.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would make the private state directory writable by the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: cordon-serve
          args:
            - --policy=/etc/cordon-serve/policy.toml
            - --keys=/run/cordon-keys/keys.toml
            - --hostname=cordon-serve.cordon-system.svc
          env:
            - {name: KUBECONFIG, value: /etc/cordon-serve/kubeconfig}
          ports: [{name: http, containerPort: 3111}]
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/cordon}
            - {name: settings, mountPath: /etc/cordon-serve, readOnly: true}
            - {name: keys, mountPath: /run/cordon-keys, readOnly: true}
      volumes:
        - {name: state, persistentVolumeClaim: {claimName: cordon-serve}}
        - {name: settings, configMap: {name: cordon-serve}}
        - {name: keys, secret: {secretName: cordon-keys, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata: {name: cordon-serve, namespace: cordon-system}
spec:
  selector: {app.kubernetes.io/name: cordon-serve}
  ports: [{name: http, port: 3111, targetPort: http}]
