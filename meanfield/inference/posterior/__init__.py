"""The posterior of a logit kernel: its model, its sampler and its checks."""
