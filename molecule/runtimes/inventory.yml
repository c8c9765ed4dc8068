---
all:
  vars:
    lab_nodes:
      - one,count=1,kubelet=no,driver=image
      - two,count=1,kubelet=no,driver=image,containerd=2
      - docker,count=1,kubelet=no,driver=image,runtime=docker
      - crio,count=1,kubelet=no,driver=image,runtime=crio
      - k3s,count=1,kubelet=no,driver=image,runtime=k3s
      - microk8s,count=1,kubelet=no,driver=image,runtime=microk8s
    nvidia_cluster_enabled: false
    nvidia_driver_enabled: false
    nvidia_dcgm_exporter_enabled: false
gpu_nodes:
  hosts:
    k3s:
      nvidia_toolkit_default_runtime: true
    microk8s:
      nvidia_toolkit_version: 1.17.8
