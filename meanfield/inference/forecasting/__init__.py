"""The default forecaster, from a log straight to outcomes, and its test against the past."""
