"""A node that is a virtual machine: a real kernel, NVIDIA's real module and the real kubelet."""
