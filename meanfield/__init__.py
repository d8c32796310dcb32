"""Mean-field forecasts, equilibria and tipping points for networks of LLM agents.

Names load on first use, from the list in `__init__.pyi`, so that a process which holds a
language model can import `meanfield.data` without JAX claiming its GPU.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
