"""Study, teach and size semantic caches."""

import lazy_loader

from . import version as _version  # noqa: F401 (it notes the source as it is now)
from .address_space import economise as _economise

_economise()

# The public names are listed in __init__.pyi and imported on first use, so start-up is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
