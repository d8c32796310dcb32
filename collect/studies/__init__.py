"""The study file, its grid of runs, and the runner."""
