"""The verbs that need a language model."""
