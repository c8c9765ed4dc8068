"""A simulated kubelet. It runs no container, but plays the part of NVIDIA's images."""
