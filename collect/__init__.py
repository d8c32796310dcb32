"""Run real networks of LLM agents and log every decision."""
