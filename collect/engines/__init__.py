"""One small interface to language models, and the cache of their replies."""
