"""Networks, and the preparation of their inputs. Nothing here knows of files or maps.

Each is a plain `torch.nn.Module`, built from the counts of its input channels and classes.
"""

from qiemamba.models.base import Network, PatchNetwork
from qiemamba.models.qie import Qie
from qiemamba.models.qie_paper import QiePaper

__all__ = ["Network", "PatchNetwork", "Qie", "QiePaper"]
