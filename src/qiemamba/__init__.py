"""Land-cover and tree-species maps from a hyperspectral image, LiDAR and some labels.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that the command
starts without loading torch.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
