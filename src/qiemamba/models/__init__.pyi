from . import base as base
from . import catalogue as catalogue
from . import tracing as tracing
from . import user as user
from . import user_estimator as user_estimator
from . import user_network as user_network
from .qie import Qie as Qie
from .qie_paper import QiePaper as QiePaper
