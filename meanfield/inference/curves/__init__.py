"""Fitting a kernel to a population's shares, when single decisions were not logged."""
