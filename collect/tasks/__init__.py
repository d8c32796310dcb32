"""Questions, the passages that agents read, and their prompts."""
