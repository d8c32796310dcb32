"""Where a population settles."""
