"""The one way in which the replay and the live cache reach a policy."""

from ..policies.base import Policy
from ..policies.request import Nearby, Request

LOOKUP, OFFER, REMOVAL = range(3)


class Events:
    """Only `tell` is compiled for each policy. Its callers hold it as a callback, and are compiled once."""

    def __init__(self, policy: Policy, k: int) -> None:
        slot_count = policy.cache.count
        residents = Nearby(slot_count, max(k, policy.residents_seen))
        self.request = Request(residents, Nearby(slot_count, policy.ghosts_seen), policy.past_seen)
        self.policy = policy

    def tell(self, event: int, slot: int) -> None:
        """The caller has filled `request`. Only a removal has a slot."""
        if event == LOOKUP:
            self.policy.on_lookup(self.request)
        elif event == OFFER:
            self.policy.cache.may_store = True
            self.policy.on_offer(self.request)
            self.policy.cache.may_store = False
        else:
            self.policy.remove(slot)
