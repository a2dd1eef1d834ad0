"""Networks, and the preparation of their inputs. Nothing here knows of files or maps.

Each is a plain `torch.nn.Module`, built from the counts of its input channels and classes.
"""

from qiemamba.models.base import Network, PatchNetwork
from qiemamba.models.paper import QiePaper
from qiemamba.models.qie import Qie

__all__ = ["Network", "PatchNetwork", "Qie", "QiePaper"]
