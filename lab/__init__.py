"""Test hosts, a control plane and stand-ins for NVIDIA's software. See docs/lab.md."""
