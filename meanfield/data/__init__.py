"""Tables, graphs, the run folder's format and errors. Never imports JAX."""
