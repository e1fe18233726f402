# The DRA driver. Nodes with GPUs need the daemon, and the image that build-image makes. See docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: gpubudget
  labels:
    pod-security.kubernetes.io/enforce: privileged  # for hostPID and hostPath
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpubudget
spec:
  selectors:
    - cel:
        expression: device.driver == "gpubudget" && device.attributes["gpubudget"].type != "placeholder"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: driver
  namespace: gpubudget
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpubudget-driver
rules:
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [create, patch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]  # for the UID of the slice's owner
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpubudget-driver
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpubudget-driver
subjects:
  - kind: ServiceAccount
    name: driver
    namespace: gpubudget
---
# RBAC cannot say that each node's driver may write only its own slice.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpubudget-own-slice
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceslices]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: from-the-driver
      expression: request.userInfo.username == "system:serviceaccount:gpubudget:driver"
  validations:
    - message: the driver may write only the slice of gpubudget for its own node
      expression: >-
        object.spec.driver == "gpubudget" && has(object.spec.nodeName) &&
        object.spec.pool.name == object.spec.nodeName &&
        object.metadata.name == "gpubudget-" + object.spec.nodeName &&
        object.spec.nodeName in request.userInfo.extra["authentication.kubernetes.io/node-name"]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpubudget-own-slice
spec:
  policyName: gpubudget-own-slice
  validationActions: [Deny]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: driver
  namespace: gpubudget
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpubudget
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpubudget
    spec:
      serviceAccountName: driver
      priorityClassName: system-node-critical
      hostPID: true  # the daemon's admins are root in its own PID namespace
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists  # it must outlast the pods that a taint evicts, or they cannot finish ending
      containers:
        - name: driver
          image: localhost/gpubudget-dra-driver:latest
          imagePullPolicy: IfNotPresent
          args: [$(NODE)]
          env:
            - name: NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 256Mi
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - {name: registry, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: cdi, mountPath: /run/cdi}
            - {name: files, mountPath: /var/lib/gpubudget-kubernetes}
            - {name: daemon, mountPath: /run/gpubudget, readOnly: true}
      volumes:
        # Change this one if the kubelet has another --root-dir. The others must keep their paths.
        - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}}
        - {name: cdi, hostPath: {path: /run/cdi, type: DirectoryOrCreate}}
        - {name: files, hostPath: {path: /var/lib/gpubudget-kubernetes, type: DirectoryOrCreate}}
        - {name: daemon, hostPath: {path: /run/gpubudget, type: DirectoryOrCreate}}
