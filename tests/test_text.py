import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT
from tf_memory_console.text.look_alikes import LOOK_ALIKES
from tf_memory_console.text.visible import visible


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("lock:sync", "lock:sync"),
        ("lock:sync ", "lock:sync␣"),
        ("  a b", "␣␣a b"),
        ("  ", "␣␣"),
        ("a\r\x1b[2J\n\t\0", r"a\r\x1b[2J\n\t\x00"),
        ("a\udcffb", r"a\xffb"),
        ("\x9b\udc9b", r"\u009b\x9b"),
        ("a\u200bb\u202ec\xa0", r"a\u200bb\u202ec\u00a0"),
        ("a\u200d", r"a\u200d"),
        ("a\U000e0041", r"a\U000e0041"),
        ("Köln 東京 👩\u200d🔧 ❤\ufe0f [/red]", "Köln 東京 👩\u200d🔧 ❤\ufe0f [/red]"),
    ],
)
def test_one_line(text, shown):
    assert visible(text) == shown


def test_several_lines_keep_their_breaks_and_indentation():
    assert visible(" a \n  b\r\n", multiline=True) == "␣a␣\n  b\\r\n"


def test_a_part_of_a_text_has_no_edges():
    assert visible(" a ", edges=False) == " a "


@given(st.text(st.characters(exclude_categories=[])))
def test_nothing_that_a_terminal_acts_on_is_left(text):
    assert not {unicodedata.category(c) for c in visible(text)} & {"Cc", "Cs", "Zl", "Zp"}


def test_every_symbol_has_an_ascii_look_alike():
    sources = (ROOT / "tf_memory_console").rglob("*.py")
    symbols = {c for path in sources for c in path.read_text("utf-8") if not c.isascii()}
    assert symbols - set(LOOK_ALIKES) == {"\ufffd"}  # a question mark already
