"""Speed and memory, measured beside plain baselines."""
