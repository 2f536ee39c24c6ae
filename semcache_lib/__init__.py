"""Study, teach and size semantic caches."""

import time

import lazy_loader

from .address_space import economise as _economise

_economise()

_IMPORTED_AT = time.time()

# The public names are listed in __init__.pyi and imported on first use, so start-up is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
