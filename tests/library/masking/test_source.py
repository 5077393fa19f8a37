import json
import random

from tf_memory.masking.source import Source


def test_each_position_of_a_long_text_knows_its_string():
    chance = random.Random(1)
    text, expected = "[", [None]
    for _ in range(700):
        string = json.dumps("".join(chance.choices('a"\\\n', k=chance.randrange(4))))
        expected += [None, *[len(text) + len(string) - 1] * (len(string) - 2), None, None]
        text += f"{string},"
    text += '"cut'
    expected += [None, *[len(text)] * 3]
    assert list(map(Source("", text, True).string_end, range(len(text)))) == expected
