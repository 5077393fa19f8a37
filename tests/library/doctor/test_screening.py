"""A page at a time, the doctor must miss nothing that it would find row by row."""

import ast
import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.library.masking.test_shapes import TOKENS
from tf_memory import Entry, Ref, Row
from tf_memory.doctor import Kind, examination, examine, flags
from tf_memory.doctor.checks import check
from tf_memory.doctor.key_shapes import shape_of, shapes_of
from tf_memory.doctor.screening import Screening
from tf_memory.doctor.siblings import families_of, family_of
from tf_memory.engine.gateway import Gateway
from tf_memory.masking import fields, literals, secrets, shapes, sieve
from tf_memory.masking.fields import names_a_secret
from tf_memory.model.columns import Columns
from tf_memory.model.query import whole_item
from tf_memory.model.times import DAY
from tf_memory.testing.rows import plant

FAKE = "Fake0Fake1Fake2Fake3Fake4"
TESTS = Path(__file__).parent.parent


def texts_in(*files):
    """Every string in these tests, with a fake secret in each gap of an f-string."""
    found = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_text()))):
        if isinstance(node, ast.JoinedStr):
            found.add(
                "".join(p.value if isinstance(p, ast.Constant) else FAKE for p in node.values)
            )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.update([node.value, node.value.replace("{}", FAKE), *node.value.split()])
    return sorted(text for text in found if not any("\ud800" <= c <= "\udfff" for c in text))


def pages_of(rows):
    random.Random(1).shuffle(rows)
    items = [whole_item(Ref("w", key), Row(value)) for key, value in rows]
    return [items[start : start + 7] for start in range(0, len(items), 7)]


def test_no_row_with_a_secret_is_passed_over():
    texts = [*texts_in(*TESTS.glob("masking/*.py"), TESTS / "doctor/test_examination.py"), *TOKENS]
    rows = [("note", form) for t in texts for form in (t, json.dumps({"a": f"é\n{t}"}), t.encode())]
    rows += [(key, FAKE) for key in texts] + [("note", json.dumps({t: FAKE})) for t in texts]
    rows.append(("pairing:chat:7", json.dumps({"code": FAKE})))
    with_secrets = 0
    for items in pages_of(rows):
        found = {n for n, i in enumerate(items) if list(check(Entry("t", *i), in_use=True))}
        assert [
            items[n] for n in found.difference(Screening(Columns.of_items(items)).to_check())
        ] == []
        with_secrets += len(found)
    assert with_secrets > 1000


@pytest.mark.parametrize("seed", range(4))
def test_no_finding_is_hidden_whatever_surrounds_it(seed):
    chance = random.Random(seed)
    texts = texts_in(*TESTS.glob("masking/*.py"), TESTS / "doctor/test_flags.py")
    telling = [t for t in texts if secrets("", t) or flags.may_name_a_flag(t) or names_a_secret(t)]
    glue = [*" \n\t\0\"'=:,/_-.?@éx7\udc80", "", "\\", "\\n", "%3D", "%20", "x" * 400, " " * 1100]
    glue += ['{"cache_key": 1, "', f'":"{FAKE}"}}', f"={FAKE}", f": {FAKE}"]
    spellings = [
        str,
        str,
        str,
        str.upper,
        str.title,
        json.dumps,
        lambda t: t.replace("k", "\u212a"),
    ]

    def text(most):
        parts = chance.choices(
            [texts, telling, TOKENS, glue], [1, 4, 1, 5], k=chance.randint(1, most)
        )
        return chance.choice(spellings)("".join(map(chance.choice, parts)))

    found = 0
    for items in pages_of([(text(2) if n % 3 == 0 else "note", text(4)) for n in range(2500)]):
        page = Screening(Columns.of_items(items))
        held, possible_flags = page.to_check(), page.possible_flags()
        for number, item in enumerate(items):
            if list(check(Entry("t", *item), in_use=True)):
                found += 1
                assert held.get(number), item
            if flags.flag_in(item.ref.key, "true", 0):
                assert number in possible_flags, item
    assert found > 300


def test_no_flag_is_passed_over():
    keys, found = texts_in(TESTS / "doctor/test_flags.py"), 0
    for items in pages_of([(key, "") for key in [*keys, *map(str.upper, keys)]]):
        named = [n for n, item in enumerate(items) if flags.may_name_a_flag(item.ref.key)]
        assert Screening(Columns.of_items(items)).possible_flags() == named
        found += len(named)
    assert found > 100


@given(st.lists(st.text("ab019:/_-\0\né\udc80", max_size=12), min_size=1))
def test_a_keys_shape_tells_its_family(keys):
    assert shapes_of(keys) == list(map(shape_of, keys))
    assert families_of(keys, shapes_of(keys)) == list(map(family_of, keys))


@pytest.mark.parametrize("secret", [f"postgres://me:{FAKE}@db", f'{{"password": "{FAKE}"}}'])
@pytest.mark.parametrize("start", range(85, 105, 4))
def test_a_secret_is_seen_across_the_pieces_of_a_long_value(monkeypatch, start, secret):
    monkeypatch.setattr(sieve, "_JOINED_AT_MOST", 100)
    monkeypatch.setattr(literals, "_PIECE", 100)
    texts = ["", " " * start + secret + " " * 300]
    assert sieve.may_hold_secrets(["a", "b"], texts) == {1}


def test_a_long_text_has_the_secrets_that_a_short_one_has(monkeypatch):
    texts = [*texts_in(*TESTS.glob("masking/*.py")), *TOKENS]
    texts += [json.dumps({text.replace("k", "\u212a"): FAKE}, ensure_ascii=False) for text in texts]
    telling = {text: found for text in texts if (found := secrets("", text))}
    for module in (fields, shapes):
        monkeypatch.setattr(module, "LONG_TEXT", 0)
    assert {text: secrets("", text) for text in telling} == telling
    assert len(telling) > 400


async def test_ordinary_rows_are_read_once_and_not_judged_one_by_one(store, clock, monkeypatch):
    values = [
        '{"cache_key": "a", "url": "https://example.com/a", "to": "me@example.com", "sku": "SKU1"}',
        "The key to the patients task-management is a Basic plan",
    ]
    rows = {
        Ref("w", f"booking:key:{n}"): Row(values[n % 2], 1, clock.now + DAY if n % 10 else None)
        for n in range(600)
    }
    await plant(store, rows | {Ref("w", "note"): Row(f"password={FAKE}", 1)})
    checked, read, pages = [], [], Gateway.column_pages

    async def counting(self, query):
        async for page in pages(self, query):
            read.extend(page.keys)
            yield page

    monkeypatch.setattr(Gateway, "column_pages", counting)
    monkeypatch.setattr(examination, "_ROWS_PER_PAGE", 50)
    monkeypatch.setattr(examination, "check", lambda e, **how: checked.append(e) or check(e, **how))
    findings = await examine(store.tenant("acme"), limit=55)
    assert [(f.kind, f.more) for f in findings] == [
        (Kind.SECRET, 0),
        *[(Kind.MISSING_TTL, 0)] * 54,
        (Kind.MISSING_TTL, 5),
    ]
    assert ([entry.key for entry in checked], len(read)) == (["note"], 601)
