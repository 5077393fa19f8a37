"""Which of a tenant's keys are those of a customer or a session."""

from collections.abc import AsyncIterator

from tf_memory.admin.traces import Trace, all_traces
from tf_memory.api.browsing import Entry
from tf_memory.api.tenant import Tenant
from tf_memory.model.rows import Cell
from tf_memory.model.whole_words import Word
from tf_memory.retention.triggerfish import lineage_record_of, session_of


class Subject:
    """Whom an erase is about. With `values`, a key is theirs if its value names them."""

    def __init__(self, word: Word, values: bool) -> None:
        self.word = word
        self.values = values

    def is_named_in(self, key: str, value: Cell) -> bool:
        return self.word.is_in(key) or (self.values and self.word.is_in(value))

    def has(self, entry: Entry) -> bool:
        return self.is_named_in(entry.key, entry.value) or self.is_session_of(entry)

    def is_session_of(self, entry: Entry) -> bool:
        return entry.workflow is None and session_of(entry.key, entry.value) == self.word.text

    async def traces(self, tenant: Tenant) -> AsyncIterator[Trace]:
        """Their keys, then the indexes of their lineage records. A key can come twice."""
        records = set[str]()
        async for trace in all_traces(tenant, None, None, self.has, self.word.needle):
            yield trace
            workflow, key = trace.address.workflow, trace.address.key
            if workflow is None and key.startswith("lineage:"):
                records.update(() if trace.stays else [key])
            elif workflow is None and trace.entry and self.is_session_of(trace.entry):
                record = lineage_record_of(key, trace.entry.value)
                if record and await tenant.entry(None, record) is None:  # a sweep left its indexes
                    records.add(record)

        def is_index(entry: Entry) -> bool:
            return entry.workflow is None and lineage_record_of(entry.key, entry.value) in records

        if records:
            async for trace in all_traces(tenant, "lineage-*", None, is_index):
                yield trace
