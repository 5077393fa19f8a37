"""The user's own file of stores."""

import contextlib
import traceback
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tf_memory
from tf_memory import InputError, NotFoundError, ReadOnlyError, StoreError, TooLargeError, config
from tf_memory.config import StoreChoice

EXAMPLE = """\
# Köln
[stores.prod]
location = "tenants"
colour = "red"
read_only = true

[stores.staging]
location = 'postgresql://tf:FAKEPW@db.example.com/state'
"""


@pytest.mark.parametrize("text", [EXAMPLE, "\ufeff" + EXAMPLE.replace("\n", "\r\n\r\n")])
def test_the_example_however_it_is_saved(name_stores, text):
    folder = name_stores(text).parent
    assert config.named_stores() == {
        "prod": StoreChoice(str(folder / "tenants"), name="prod", colour="red", read_only=True),
        "staging": StoreChoice("postgresql://tf:FAKEPW@db.example.com/state", name="staging"),
    }


@pytest.mark.parametrize("xdg", ["", "relative"])
def test_without_a_usable_variable_it_is_in_the_home_folder(tmp_path, monkeypatch, xdg):
    monkeypatch.setenv("XDG_CONFIG_HOME", xdg)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert config.named_stores() == {}
    with pytest.raises(NotFoundError, match=rf"{tmp_path}/\.config/tf-memory/config\.toml"):
        tf_memory.open("@prod")


async def test_read_only_is_the_default_until_it_is_lifted(name_stores, monkeypatch):
    name_stores(EXAMPLE)
    monkeypatch.setenv("TF_MEMORY_STORE", "@prod")
    async with tf_memory.open("@prod", writable=True) as store:
        await store.tenant("acme").storage.set("k", "1")
    for store in (tf_memory.open(), tf_memory.open("@prod", read_only=False)):
        async with store:
            assert await store.tenant("acme").storage.get("k") == "1"
            with pytest.raises(ReadOnlyError, match=r"@prod.*writable=True"):
                await store.tenant("acme").storage.delete("k")
    assert tf_memory.open("@prod", read_only=True, writable=True).read_only


def test_only_a_name_reads_the_file(name_stores):
    name_stores(EXAMPLE)
    with pytest.raises(NotFoundError, match="Did you mean '@prod'"):
        tf_memory.open("@prd")
    name_stores("broken")
    assert tf_memory.open(Path("./@prod")).location == tf_memory.open("./@prod").location


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("colour", "color", r"stores\.prod\.color .*line 4\).*'colour'"),
        ("read_only", "readonly", r"line 5\).*'read_only'"),
        ('"red"', '"rde"', r"Unknown colour.*line 4\).*'red'"),
        ('"red"', '[\n"red",\n]', r"Unknown colour.*line 4\)"),
        ("true", '"no"', r"true or false.*line 5\)"),
        ("true", "yes", "not valid TOML.*line 5,"),
        ('"tenants"', "7", r"Text is expected.*line 3\)"),
        ('"tenants"', '""', r"not a location.*line 3\)"),
        ('"tenants"', '"@staging"', r"not a location.*line 3\)"),
        ('"tenants"', '"${DATA}"', r"not looked up.*line 3\)"),
        ('location = "tenants"', "", r"location is missing at stores\.prod .*line 2\)"),
        ("stores.staging", "store.staging", r"at store .*line 7\).*'stores'"),
        ("stores.staging", "stores.prod", "twice.*line 7,"),
        ("stores.staging", 'stores."@staging"', r"not a name.*line 7\)"),
        ("[stores.prod]", "[[stores.prod]]", r"A table is expected.*line 2\)"),
        ("# Köln", "read_only = true", r"Unknown key at read_only .*line 1\)"),
        ("# Köln", 'stores.dev = {location = "a", x = 1}', r"stores\.dev\.x .*line 1\)"),
        ("state'", "state", "not valid TOML.*line 8"),
        ("state'", "state'\ncolour = 1", r"stores\.staging\.colour .*line 9\)"),
        ("postgresql://", "postgresql:/", r"not a location.*line 8\)"),
        ("read_only = true", 'recording = "s3://r"', r"folder.*prod\.recording .*line 5\)"),
        ("read_only = true", 'master_key = "K"', r"not the source.*prod\.master_key .*line 5\)"),
        ("red", "\udcf6", "line 4 is not UTF-8"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_mistake_is_named_with_its_line(name_stores, old, new, said, newline):
    name_stores(EXAMPLE.replace(old, new).replace("\n", newline))
    with pytest.raises(InputError, match=said) as caught:
        tf_memory.open("@prod")
    assert "FAKEPW" not in "".join(traceback.format_exception(caught.value))


def test_size_and_depth_are_limited(name_stores):
    for text, error in (("#" * 100_001, TooLargeError), ("a = " + "[" * 5000, InputError)):
        name_stores(text)
        with pytest.raises(error):
            config.named_stores()


_PIECES = [*"[]{}=.,'\"\\#\n\0", '"""', "stores", "prod", "location", "colour", "true", "1"]


@given(st.integers(0, len(EXAMPLE)), st.lists(st.sampled_from(_PIECES)))
def test_no_text_gives_anything_but_stores_or_our_error(name_stores, at, pieces):
    name_stores(EXAMPLE[:at] + "".join(pieces) + EXAMPLE[at:])
    with contextlib.suppress(StoreError):
        assert all(choice.location for choice in config.named_stores().values())
