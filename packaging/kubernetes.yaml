# A namespace for Cordon's sandboxes, and all the rights that its users need there. Apply it as an
# administrator, after putting your own user or group at the end.
apiVersion: v1
kind: Namespace
metadata:
  name: cordon
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Cordon would make these two by itself. With them in place, nobody needs the right to.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: cordon-deny-all, namespace: cordon}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/managed-by: cordon}
  policyTypes: [Ingress, Egress]
---
# A Pod loses the canary's label before it gets any file or command.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: cordon-canary, namespace: cordon}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/managed-by: cordon, cordon/canary: "true"}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/managed-by: cordon}
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/managed-by: cordon}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: cordon, namespace: cordon}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cordon, namespace: cordon}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cordon}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: cordon-users}
