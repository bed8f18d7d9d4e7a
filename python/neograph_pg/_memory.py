"""Long-term memory: the engine's `Store`, in the checkpoints' database."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from neograph_engine import StoreItem

from . import _native
from ._arguments import Duration, count, milliseconds, text, texts
from ._native import MemoryItem


def _item(ns: Sequence[str], key: str, value: Any) -> StoreItem:
    item = StoreItem()
    item.ns, item.key, item.value = texts("ns", ns), text("key", key), value
    return item


class Memory(_native.Memory):
    """What `store.memory()` gives, for `engine.set_store`. Nodes see it as `ctx.store`.

    A namespace is a list of labels, and a prefix matches whole labels. Items and
    namespaces are listed in order of their labels and then their keys.
    """

    __module__ = "neograph_pg"

    def put(
        self,
        ns: Sequence[str],
        key: str,
        value: Any,
        ttl: Duration | None = None,
        *,
        if_version: int | None = None,
    ) -> None:
        """Stores an item, in place of any that has its namespace and key.

        Args:
            ttl: After this long the item is never returned.
            if_version: Fails as "conflict" unless the item has this `version`. With 0
                there must be no item.
        """
        self._put(
            _item(ns, key, value),
            None if ttl is None else milliseconds("ttl", ttl),
            None if if_version is None else count("if_version", if_version),
        )

    def get(self, ns: Sequence[str], key: str) -> MemoryItem | None:
        """One item, or None if it is not there or has expired."""
        return self._get(texts("ns", ns), text("key", key))

    def search(
        self,
        ns_prefix: Sequence[str],
        limit: int = 100,
        *,
        filter: Any = None,
        after: StoreItem | None = None,
    ) -> list[MemoryItem]:
        """One page of the items under a prefix.

        Args:
            filter: Conditions on the value, such as `{"score": {"$gte": 3}}`. Every
                item under the prefix is read until `limit` have passed.
            after: The last item of the page before.
        """
        return self._search(_item(ns_prefix, "", filter), after, count("limit", limit))

    def delete_item(self, ns: Sequence[str], key: str) -> None:
        """Erases an item, if it is there."""
        super().delete_item(texts("ns", ns), text("key", key))

    def list_namespaces(self, prefix: Sequence[str] = ()) -> list[list[str]]:
        """The namespaces under a prefix that hold an item."""
        return super().list_namespaces(texts("prefix", prefix))

    def delete_namespace(self, ns: Sequence[str]) -> int:
        """Erases the items of a namespace and of all those under it, and counts them."""
        return self._delete_namespace(texts("ns", ns))
