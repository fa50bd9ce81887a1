"""Differentiable architecture search in JAX: β-DARTS++ on NAS-Bench-201.

Names are imported on first use, so that look-ups never wait for JAX.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
