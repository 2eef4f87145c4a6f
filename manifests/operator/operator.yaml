apiVersion: v1
kind: Namespace
metadata:
  name: widget-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: widget-operator
  namespace: widget-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: widget-operator
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [widgets.example.com]
    verbs: [create, get, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [widget-operator]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: widget-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: widget-operator}
subjects:
  - {kind: ServiceAccount, name: widget-operator, namespace: widget-system}
---
apiVersion: v1
kind: Service
metadata:
  name: widget-operator
  namespace: widget-system
spec:
  selector:
    app: widget-operator
  ports:
    - {port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: widget-operator
webhooks:
  - name: widgets.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: widget-operator, namespace: widget-system, path: /validate}
    rules:
      - apiGroups: [example.com]
        apiVersions: [v1]
        resources: [widgets]
        operations: [CREATE, UPDATE]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-operator
  namespace: widget-system
spec:
  selector:
    matchLabels:
      app: widget-operator
  template:
    metadata:
      labels:
        app: widget-operator
    spec:
      serviceAccountName: widget-operator
      containers:
        - name: operator
          # Used here only for its Python, so that there is one image to build.
          image: readygate:0.3.0
          command: [python, /source/widget_operator.py]
          env:
            - {name: WIDGET_DELAY, value: "2"}
          ports:
            - {name: webhook, containerPort: 9443}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: source, mountPath: /source}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: source, configMap: {name: widget-operator-source}}
        - {name: tmp, emptyDir: {}}
