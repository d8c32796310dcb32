"""The package's version, which a checkout knows without being installed."""

VERSION = "0.2.0.dev0"
