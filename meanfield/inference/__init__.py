"""From logs to kernels."""
