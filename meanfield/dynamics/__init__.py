"""How a population moves."""
