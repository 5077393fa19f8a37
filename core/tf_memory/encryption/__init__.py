"""Encryption at rest: making a master key, and encrypting, rotating and decrypting a store.

To use an encrypted store, give `tf_memory.open` its `master_key`. See docs/reference/encryption.md.
"""

from tf_memory.encryption.converting import disable, enable
from tf_memory.encryption.keys import new_key, rotate
from tf_memory.encryption.surveying import (
    RecordingStatus,
    StoreStatus,
    TenantStatus,
    state_of,
    status,
)
from tf_memory.sealing.master_key import MasterKey

__all__ = [
    "MasterKey",
    "RecordingStatus",
    "StoreStatus",
    "TenantStatus",
    "disable",
    "enable",
    "new_key",
    "rotate",
    "state_of",
    "status",
]
