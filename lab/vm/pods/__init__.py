"""The programs in the stand-in images. Each is one file, run by the real kubelet in a real container."""
