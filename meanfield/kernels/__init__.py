"""How one agent chooses."""
