from .analysis.advice.advice import Advice as Advice
from .analysis.advice.advice import advise as advise
from .errors import SemcacheError as SemcacheError
from .live.query_cache import QueryCache as QueryCache
from .live.query_cache import Searcher as Searcher
from .live.semantic_cache import SemanticCache as SemanticCache
from .policies.base import Policy as Policy
from .policies.base import RankedPolicy as RankedPolicy
from .policies.registry import PAPER_POLICIES as PAPER_POLICIES
from .policies.registry import policy as policy
from .simulation.optimum import vopt as vopt
from .simulation.run import Run as Run
from .simulation.simulate import simulate as simulate
from .simulation.sweep import sweep as sweep
from .units import cosine_of as cosine_of
from .units import distance_of as distance_of
from .views.explore import explore as explore
from .workloads.load import load as load
from .workloads.trace import Trace as Trace

_IMPORTED_AT: float
