"""Backends, and the types that the author of another one needs."""

from tf_memory.backends.protocol import Backend, Commit, Options
from tf_memory.backends.sweeps import Delta
from tf_memory.model.catalog import Catalog, Run
from tf_memory.model.query import PREFIX_ROWS, Count, Item, Order, Page, Query, whole_item
from tf_memory.model.rows import EVERY_SPACE, Cell, Ref, Row, Rows, Space, to_bytes, to_text
from tf_memory.model.standby import Standby, require_writer

__all__ = [
    "EVERY_SPACE",
    "PREFIX_ROWS",
    "Backend",
    "Catalog",
    "Cell",
    "Commit",
    "Count",
    "Delta",
    "Item",
    "Options",
    "Order",
    "Page",
    "Query",
    "Ref",
    "Row",
    "Rows",
    "Run",
    "Space",
    "Standby",
    "require_writer",
    "to_bytes",
    "to_text",
    "whole_item",
]
