"""The models, each declared in one file and listed in `catalogue`. They know nothing of files.

A network is a plain `torch.nn.Module`, built from the counts of its input channels and classes.
"""

import lazy_loader

# Code that a saved `qie` maps with reaches the others through these names, which load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
