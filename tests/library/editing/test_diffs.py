import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tf_memory.editing import brief_diff, diff, diffs
from tf_memory.masking import MASK


def changed(*arguments, **options):
    return [line.sign + line.text for line in diff(*arguments, **options) if line.sign in "+-"]


def test_json_is_compared_field_by_field():
    assert changed("k", '{"a":19.90,"n":1}', '{"a":19.90,"n":2}') == ['-  "n": 1', '+  "n": 2']


def test_nothing_changed():
    assert diff("k", "a", "a") == diff("k", None, None) == []


def test_created_and_deleted():
    assert changed("k", None, "") == ["+"]
    assert changed("k", "a\nb", None) == ["-a", "-b"]


def test_a_change_of_layout_or_line_ends_shows():
    assert changed("k", "[1,2]", "[1, 2]") == ["-[1,2]", "+[1, 2]"]
    assert changed("k", "a\r\nb", "a\nb\n") == ["-a\r", "+a", "+"]


def test_a_changed_secret_shows_but_stays_hidden():
    before = '{"token":"FAKE-1","secret":"FAKE-3"}'
    after = before.replace("1", "2")
    line = f'  "token": "{MASK}",'
    assert changed("k", before, after) == [f"-{line}", f"+{line}  (another secret)"]
    assert "FAKE" not in str(diff("k", before, after))
    assert changed("k", before, after, reveal=True)[1] == '+  "token": "FAKE-2",'
    assert changed("password", "a", "b") == [f"-{MASK}", f"+{MASK}  (another secret)"]


def test_unchanged_lines_are_counted():
    before = [*range(100_000)]
    lines = diff("k", json.dumps(before), json.dumps([*before[:50], "new", *before[50:]]))
    assert "".join(line.sign for line in lines) == "…   +   …"
    assert lines[0].text == "48 unchanged lines"


def test_two_changes_among_many_equal_lines():
    before = ["0"] * 100_000
    after = ["0", "1", *before[2:-2], "2", "0"]
    assert changed("k", "\n".join(before), "\n".join(after)) == ["-0", "+1", "-0", "+2"]


LINES = st.lists(st.sampled_from("abcdefghijkl"), min_size=1, max_size=90)


@given(LINES, LINES)
def test_the_diff_turns_one_text_into_the_other(before, after):
    rest, rebuilt = list(before), []
    for sign, text in diff("k", "\n".join(before), "\n".join(after)):
        if sign == "…":
            rebuilt += [rest.pop(0) for _ in range(int(text.split()[0]))]
            continue
        if sign != "+":
            assert rest.pop(0) == text
        if sign != "-":
            rebuilt.append(text)
    assert rebuilt + rest == after


LONG = "word " * 500_000


def test_a_brief_diff_of_ordinary_values_is_the_whole_diff():
    assert brief_diff("k", '{"a": 1}', '{"a": 2}') == diff("k", '{"a": 1}', '{"a": 2}')
    assert brief_diff("k", LONG, LONG) == []


def test_of_a_long_value_only_the_start_is_searched_and_a_piece_shown(monkeypatch):
    searched, secrets = [], diffs.secrets
    monkeypatch.setattr(
        diffs, "secrets", lambda k, t, **how: searched.append(len(t)) or secrets(k, t, **how)
    )
    said, shown = brief_diff("k", f"password=Fake0Fake1; {LONG}", None)
    assert said == ("", "(2,500,021 characters; only a piece is shown)")
    assert (shown.sign, shown.text[-1], len(shown.text) < 1100) == ("-", "…", True)
    assert shown.text.startswith(f"password={MASK}")
    assert searched == [100_000]


@pytest.mark.parametrize("place", [0, 500, 98_990])
def test_a_piece_that_starts_or_ends_inside_a_secret_hides_it(place):
    values = (f'{{"password": "{"Fake" * (place // 4)}{end}{LONG}"}}' for end in ("Fake", "Sham"))
    lines = brief_diff("k", *values)
    assert not any(word in line.text for line in lines for word in ("Fake", "Sham", "word w"))


def test_a_late_difference_is_shown_only_with_secrets_revealed():
    old, new = f"{LONG}old", f"{LONG}newer"
    [said] = brief_diff("k", old, new)
    assert "2,500,003 → 2,500,005 characters, the first 2,500,000 of them the same" in said.text
    assert brief_diff("k", old, new, reveal=True)[1:] == [
        ("-", f"…{'word ' * 12}old"),
        ("+", f"…{'word ' * 12}newer"),
    ]
