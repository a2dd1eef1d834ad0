"""The models, each declared in one file and listed in `catalogue`. They know nothing of files.

A network is a plain `torch.nn.Module`, built from the counts of its input channels and classes.
"""

from qiemamba.models.qie import Qie
from qiemamba.models.qie_paper import QiePaper

__all__ = ["Qie", "QiePaper"]
