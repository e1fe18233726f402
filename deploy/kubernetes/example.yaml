# A pod that gets 4 GiB of one GPU, and prints the card's size as it sees it.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: gpu-4gi
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpubudget
            capacity:
              requests:
                memory: 4Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: example
spec:
  restartPolicy: Never
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: gpu-4gi
  containers:
    - name: main
      image: debian:12
      command: [nvidia-smi, --query-gpu=memory.total, --format=csv]
      resources:
        claims:
          - name: gpu
