"""A master key as text: reading one, and keeping one that was pasted by mistake out of messages."""

import base64
import re

from tf_memory.model.mask import MASK

_HEX, _BASE64 = r"[0-9A-Fa-f]{64}", r"[0-9A-Za-z+/_-]{43}=?"
_FEWEST_OF_A_CASE = 4


def key_in(text: str) -> bytes | None:
    """The 32 bytes that the whole text spells, in hex or base64."""
    if re.fullmatch(_HEX, text := text.strip()):
        return bytes.fromhex(text)
    return base64.urlsafe_b64decode(f"{text}=") if re.fullmatch(_BASE64, text) else None


def without_keys(text: str) -> str:
    """With a mask for each word that looks like a key."""
    return re.sub(rf"(?<![\w+/-])(?:({_HEX})|{_BASE64})(?![\w+/-])", _masked, text)


def _masked(found: re.Match[str]) -> str:
    """A path or a name can have the length of a key, but not its random case."""
    word = found[0]
    is_mixed = min(sum(map(str.isupper, word)), sum(map(str.islower, word))) >= _FEWEST_OF_A_CASE
    return MASK if found[1] or word.endswith("=") or is_mixed else word
