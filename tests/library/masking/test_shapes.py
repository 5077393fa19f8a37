import json

import pytest

from tf_memory.masking import MASK, literals, mask, mask_key, shapes


def fake(length, piece="FAKE0"):
    return (piece * length)[:length]


def url_safe(length):
    return fake(length - 1, "FA-KE_0") + "0"


def hexadecimal(length):
    return fake(length, "0fa4e")


UUID = "-".join(hexadecimal(length) for length in (8, 4, 4, 4, 12))
FORMATS = {
    "sk-svcacct- sk-proj- sk-admin- sk-ant-api03- sk-ant-oat01-": url_safe(95),
    "sk-or-v1- gloas- dop_v1_ dor_v1_ sntryu_": hexadecimal(64),
    "dckr_pat_": url_safe(27),
    "dckr_oat_ sb_secret_": url_safe(32),
    "glpat- gldt- glrt- glrtr- glft- glsoat- glffct- glcbt-64_ GR1348941": url_safe(20),
    "glpat- glrt-t1_ glwt- glagent- glimt-": f"{url_safe(50)}.01.{hexadecimal(9)}",
    "glptt- pul- sbp_ bkua_": hexadecimal(40),
    "ghs_12345_": f"eyJ{url_safe(30)}.{url_safe(90)}.{url_safe(80)}",
    "r8_": url_safe(37),
    "xai-": fake(80, "FA_KE0"),
    "hf_ api_org_": fake(34, "FAKE"),
    "nvapi- hvs. hvb. pypi-AgE 1//0 HRKU-AA vcp_": url_safe(90),
    "xoxe.xoxp-1- xoxe-1- xapp-1-A0-1-": fake(140),
    "whsec_": fake(31, "FA+KE/0") + "=",
    "ABSK ops_eyJ fm2_ glc_ sntrys_eyJ": fake(130, "FA+KE/0") + "==",
    "shpat_ shppa_ dapi key- SK": hexadecimal(32),
    "secret_ ntn_ dp.pt. sk_ csk-": fake(48),
    "apify_api_ nfp_": fake(36),
    "ATATT3xFfGF0 ATCTT3xFfG": f"{url_safe(170)}={fake(8)}",
    "EAAG": fake(180, "Fake0"),
    "pat": f"{fake(14)}.{hexadecimal(64)}",
    "pat-na1- pat-eu1- sk-lf-": UUID,
    "PMAK-": f"{hexadecimal(24)}-{hexadecimal(34)}",
    "xkeysib-": f"{hexadecimal(64)}-{fake(16)}",
    "tskey-auth-": f"{fake(12)}-{fake(32)}",
}
TOKENS = [prefix + body for prefixes, body in FORMATS.items() for prefix in prefixes.split()]


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:14])
def test_all_of_a_token_is_hidden(token):
    assert mask("note", f"Use {token}, now").text == f"Use {MASK}, now"
    assert mask("note", json.dumps([f"a\n{token}"])).text == f'["a\\n{MASK}"]'
    assert mask_key(f"seen:{token}:1") == f"seen:{MASK}:1"
    assert mask("note", f"Use {token[:-3]}", cut=True).text == f"Use {MASK}"


@pytest.mark.parametrize(
    ("start", "secret"),
    [
        ("hooks.slack.com/workflows/", f"T0FAKE/A0FAKE/{'0' * 18}/{fake(24)}"),
        ("hooks.slack.com/triggers/", f"T0FAKE/{'0' * 13}/{hexadecimal(32)}"),
        ("fake.webhook.office.com/webhookb2/", f"{UUID}@{UUID}/IncomingWebhook/{fake(32)}/{UUID}"),
        ("outlook.office.com/webhook/", f"{UUID}@{UUID}/IncomingWebhook/{fake(32)}/{UUID}"),
        (
            "fake.logic.azure.com:443/workflows/1/triggers/manual/paths/invoke?sig=",
            url_safe(8) + fake(35),
        ),
        ("discordapp.com/api/v10/webhooks/", f"{'0' * 19}/{url_safe(68)}"),
        ("hooks.zapier.com/hooks/catch/", "0000000/fake000/"),
        ("hook.eu2.make.com/", fake(32, "fake")),
        ("maker.ifttt.com/trigger/door/with/key/", url_safe(22)),
        ("n8n.example.com/webhook/", UUID),
    ],
)
def test_a_webhook(start, secret):
    text = f"https://{start}{secret}"
    assert mask("url", text).text == f"https://{start}{MASK}"
    escaped = json.dumps([text]).replace("/", "\\/")
    assert json.loads(mask("url", escaped).text) == [f"https://{start}{MASK}"]


@pytest.mark.parametrize(
    "text",
    [
        "sk-learn-is-a-library-for-machine-learning secret_santa_assignments_for_the_office_party",
        "patient_records_2026.csv key-takeaways-from-the-quarterly-meeting SKU0000000000000000",
        "https://example.com/webhook/orders https://api.example.com/webhooks/" + UUID,
        f"pk_live_{fake(24)} {UUID} {hexadecimal(40)} AC{hexadecimal(32)}",
    ],
)
def test_what_only_starts_like_a_token(text):
    assert mask("note", text) == (text, False)


def test_a_preview_keeps_a_word_that_starts_like_a_token():
    assert not mask("note", "the file's path", cut=True).masked


def test_a_long_text_is_masked_as_a_short_one(monkeypatch):
    text = " é ".join(
        [*TOKENS, 'db_PassWord="x1"', f"postgres://me:{fake(9)}@db", '"\\u0070wd":"y"']
    )
    expected = mask("note", text)
    monkeypatch.setattr(shapes, "LONG_TEXT", 0)
    monkeypatch.setattr(literals, "_PIECE", 500)
    monkeypatch.setattr(literals, "_OVERLAP", 30)
    assert mask("note", text) == expected
