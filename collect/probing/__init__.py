"""Measuring the kernel directly, by asking a model about chosen neighbourhoods."""
