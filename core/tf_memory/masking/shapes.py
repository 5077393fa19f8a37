"""Secrets that their own shape gives away."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tf_memory.hosts import ACCESS_CODES
from tf_memory.masking.literals import LONG_TEXT, Literals, Words, any_literal, pieces
from tf_memory.masking.names import is_password, looks_random
from tf_memory.masking.source import Secret, Source
from tf_memory.masking.urls import DSN_STARTS, dsn_passwords, url_passwords


class _Shape(NamedTuple):
    """A token format. `pattern` finds a candidate without backtracking; `complete` checks it."""

    what: str
    prefix: str
    pattern: str
    """Compiled when its prefix is first seen: compiling them all would delay every start."""
    complete: Callable[[str], object]
    sure: bool = True


def _token(what: str, prefixes: str, rest: str, body: str = r"[\w-]") -> list[_Shape]:
    """Text that starts with one of the prefixes and goes on as `rest` does."""
    return [
        _Shape(
            what,
            prefix,
            rf"{_word_start(prefix)}(?={body}{{10}}|.{{0,11}}\Z){body}++",
            partial(re.match, rf"{re.escape(prefix)}(?:{rest})", flags=re.ASCII),
        )
        for prefix in prefixes.split()
    ]


def _after(what: str, prefixes: str, rest: str, complete: Callable[[str], object]) -> list[_Shape]:
    """The group in `rest`, which follows one of the prefixes."""
    return [
        _Shape(what, prefix, _word_start(prefix) + rest, complete) for prefix in prefixes.split()
    ]


def _word_start(prefix: str) -> str:
    # The prefix comes first, because `re` finds a literal start many times faster.
    prefix = re.escape(prefix)
    return rf"{prefix}(?:(?<![A-Za-z0-9]{prefix})|(?<=\\[nrt]{prefix})|(?<=%[0-9][0-9A-F]{prefix}))"


def _webhook(what: str, hosts: str, path: str) -> list[_Shape]:
    """What follows `path` in a URL that lets anyone who knows it post."""
    rest = path.replace("/", r"\\*+/") + r"((?:[\w@/-]|%40|\\++/)++)"
    return _after(what, hosts, rest, re.compile(".{12}").match)


def _random(length: int) -> Callable[[str], object]:
    return lambda text: len(text) >= length and looks_random(text)


_CURL_LOGIN = (
    r"""(?:(?! -u| --user)[^\n]){0,200}+ (?:-u ?|--user[ =])(?:\\*+["'])?"""
    r"""[\w.@-]{0,100}+:([^\s"'\\]++)"""
)
_GAP = r"(?:\s|\\++[nrt])++"
_ITEM = r"""[^\s"\\]{1,200}+"""
_NETRC_LOGIN = rf"{_GAP}{_ITEM}{_GAP}login{_GAP}{_ITEM}{_GAP}password{_GAP}({_ITEM})"
_ALNUM = "[A-Za-z0-9]"
_DOTTED = r"(?:[\w-]|\.(?=[\w-]))"
_BASE64 = r"(?:[\w+/=.~-]|\\/)"
_HEX = "[0-9a-f]"
_GITLAB = (
    "glpat- gloas- gldt- glrt- glrtr- glcbt- glptt- glft- glimt- glagent- glwt- glsoat- glffct-"
)
_SLACK = "xoxb- xoxp- xoxa- xoxr- xoxs- xoxo- xoxe- xoxe.xox xoxc- xapp-"
_SHAPES = [
    # Lengths are lower bounds, as issuers lengthen their tokens.
    *_token("an AWS access key", "AKIA ASIA ABIA ACCA", "[A-Z0-9]{16}$", _ALNUM),
    *_token("an AWS Bedrock key", "ABSK bedrock-api-key-", ".{100}", _BASE64),
    *_token("a Google API key", "AIza AQ.Ab8", ".{30}"),
    *_token("a Google OAuth secret", "ya29. GOCSPX-", ".{20}", _DOTTED),
    *_token("a Google OAuth secret", "1//0", ".{40}"),
    *_token("a GitHub token", "ghp_ gho_ ghu_ ghr_ github_pat_", ".{20}", r"\w"),
    *_token("a GitHub token", "ghs_", ".{20}", _DOTTED),
    *_token("a GitLab token", f"{_GITLAB} GR1348941", ".{20}", _DOTTED),
    *_token("a Slack token", _SLACK, ".{10}"),
    *_token("a Slack token", "xoxd-", ".{20}", r"[\w%+/=-]"),
    *_token(
        "a Stripe key", "sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_", ".{10}", r"\w"
    ),
    *_token("a webhook's signing secret", "whsec_", ".{10}", _BASE64),
    *_token(
        "a model provider's key",
        "sk-",
        r"(?:ant|proj|svcacct|service|admin|None|or-v1|lf)-.{16}|.{0,20}?[^\W_]{20}|.*T3BlbkFJ",
    ),
    *_token("a model provider's key", "hf_ api_org_ gsk_ pplx- csk- sk_", r"[^\W_]{30}"),
    *_token(
        "a model provider's key", "xai- r8_ nvapi- pcsk_ lsv2_pt_ lsv2_sk_", "(?=.*[A-Z0-9]).{37}"
    ),
    *_token("a package registry's token", "npm_ rubygems_", r"[^\W_]{20}"),
    *_token("a package registry's token", "pypi-AgE dckr_pat_ dckr_oat_", ".{20}"),
    *_token("an Artifactory token", "AKCp cmVmdGtu", ".{50}", _ALNUM),
    *_token("a SendGrid key", "SG.", r"[\w-]{16,}+\.[\w-]{16}", _DOTTED),
    *_token("a Brevo key", "xkeysib-", ".{64}"),
    *_token("a Mailgun key", "key-", f"{_HEX}{{32}}$"),
    *_token("a Shopify token", "shpat_ shpss_ shpca_ shppa_", ".{30}", _ALNUM),
    *_token("a Square token", "sq0atp- sq0csp-", ".{22}"),
    *_token("a Meta or Square token", "EAA", r"(?=.*[a-z])(?:A.{60}$|[^\W_]{90})"),
    *_token("a Twilio key", "SK", f"{_HEX}{{32}}$", _ALNUM),
    *_token("a DigitalOcean token", "dop_v1_ doo_v1_ dor_v1_", ".{40}", _ALNUM),
    *_token("a Cloudflare token", "cfut_ cfat_", ".{40}", _ALNUM),
    *_token("a hosting provider's token", "HRKU- nfp_ fo1_ vcp_ vck_ vca_ vcr_ vci_", ".{36}"),
    *_token("a Fly.io token", "fm2_", ".{100}", _BASE64),
    *_token("a database provider's key", "sbp_ sb_secret_", "(?=.*[A-Z0-9]).{31}"),
    *_token("a database provider's key", "napi_", ".{60}", _ALNUM),
    *_token("a PlanetScale secret", "pscale_tkn_ pscale_pw_ pscale_oauth_", ".{32}", _DOTTED),
    *_token("a Databricks token", "dapi", f"{_HEX}{{32}}"),
    *_token("a Vault token", "hvs. hvb.", ".{24}"),
    *_token("a secret manager's token", "dp.pt. ops_eyJ", ".{40}", _BASE64),
    *_token("a Pulumi token", "pul-", f"{_HEX}{{40}}"),
    *_token("a Tailscale key", "tskey-", r"[a-z]++-\w++-\w{16}"),
    *_token("a CI service's token", "CCIPAT_ bkua_", ".{40}"),
    *_token("a Grafana or Sentry token", "glsa_ glc_ sntrys_ sntryu_", ".{32}", _BASE64),
    *_token("an Atlassian token", "ATATT3 ATCTT3 ATBB", ".{24}", r"[\w=-]"),
    *_token("a Notion or Linear token", "ntn_ lin_api_ secret_", ".{36}", _ALNUM),
    *_token("an Airtable token", "pat", rf"{_ALNUM}{{14}}\.{_HEX}{{64}}", _DOTTED),
    *_token("a HubSpot token", "pat-na1- pat-na2- pat-eu1-", ".{36}"),
    *_token("an API token", "apify_api_ PMAK- figd_ CFPAT- phx_", "(?=.*[A-Z0-9]).{36}"),
    *_token("an age key", "AGE-SECRET-KEY-", ".{20}"),
    *_token("a JWT", "eyJ", r"[\w-]{5,}+\.[\w-]*+\.", r"[\w.-]"),
    *_after(
        "a bearer token",
        "Bearer bearer BEARER",
        rf" ++({_BASE64}++)",
        re.compile(r"(?=.{6})[^0-9]*+[0-9]|.{20}").match,
    ),
    *_after("a Basic login", "Basic", rf" ++({_BASE64}++)", looks_random),
    *_webhook("a Slack webhook", "hooks.slack.com", "/(?:services|workflows|triggers)/"),
    *_webhook("a Discord webhook", "discord.com discordapp.com", "/api(?:/v[0-9]++)?/webhooks/"),
    *_webhook("a Teams webhook", "office.com office365.com", "/webhook(?:b2)?/"),
    *_webhook("a Zapier webhook", "hooks.zapier.com", "/hooks/(?:catch|standard)/"),
    *_webhook("a Make webhook", "hook.", r"(?:\w{1,9}+\.)?(?:make|integromat)\.com/"),
    *_webhook("an IFTTT webhook", "maker.ifttt.com", r"/trigger/[\w-]{1,99}+(?:/json)?/with/key/"),
    *(
        _Shape("a webhook's address", f"/{word}", rf"/{word}\\*+/([\w-]++)", _random(20), False)
        for word in ("webhook", "hook")
    ),
    *_after("a URL's signature", "sig= Signature= signature=", r"([\w%+/=-]++)", looks_random),
    *_after("a key in a URL", "key=", r"(?<=[?&]key=)([\w%.-]++)", _random(20)),
    *_after("a key in a URL", "appid=", r"(?<=[?&]appid=)(\w++)", _random(32)),
    *_after("an Azure key", "AccountKey=", rf"({_BASE64}++)", _random(40)),
    *_after("a password", "curl", _CURL_LOGIN, is_password),
    *_after("a password", "mysql", r"""(?:(?! -p)[^\n"]){0,200}+ -p([^\s"'\\]++)""", is_password),
    *_after("a password", "--password", r""" ++([^\s"'\\-][^\s"\\]*+)""", is_password),
    *_after("a password", "jdbc:oracle:", r"""\w++:\w++\\*+/([^\s@"\\]++)""", is_password),
    *_after("a password", "machine", _NETRC_LOGIN, is_password),
    _Shape(
        "a Telegram bot token",
        ":AA",
        r":AA(?<=[0-9]{6}:AA)([\w-]++)",
        re.compile(r".{31,35}$").match,
    ),
]
_BY_PREFIX = {shape.prefix: shape for shape in _SHAPES}
_PEM_START = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_PEM_END = re.compile(r"-----END [A-Z0-9 ]{0,50}-----")
_PLAIN_WORD = re.compile(r"[a-z_-]{,12}")
_OTHER_STARTS = ("://", ":\\", "-----BEGIN")
_PREFIXES = [*_BY_PREFIX, *_OTHER_STARTS, *DSN_STARTS]
_ANY_PREFIX = re.compile(any_literal(_PREFIXES))
_FOLLOWED_BY = {
    "pat": rf"{_ALNUM}{{14}}\.",
    "SK": f"{_HEX}{{8}}",
    "key-": f"{_HEX}{{32}}",
    "Basic": r" ++[\w+/=.~\\-]{8}",
    "machine": f"{_GAP}{_ITEM}{_GAP}login",
}
"""For the prefixes that ordinary text has too."""
NEEDED_FOR_A_SHAPE = {
    **{p: re.escape(p) for p in (*_BY_PREFIX, *DSN_STARTS, "-----BEGIN")},
    **{p: _word_start(p) + _FOLLOWED_BY.get(p, "") for p in _BY_PREFIX if p[0].isalnum()},
    # What goes on for too long to be read from each start counts as a password.
    "@": r""":(?:\\*+/){2}[^\s:/#"\\\[@]*+(?:@|:[^\n@]{0,1000}+[^\n])""",
}
"""For a `Sieve`. A whole text in which `shaped_secrets` is sure of a secret has a match."""


def may_have_shapes(text: str) -> bool:
    """A quick test that is false only if the whole text has nothing for `shaped_secrets`."""
    if len(text) >= LONG_TEXT or _ANY_PREFIX.search(text):
        return True
    return ":" in text and any(codes.in_text.search(text) for codes in ACCESS_CODES)


def shaped_secrets(source: Source) -> Iterator[Secret]:
    """Well-known tokens, passwords in URLs, pairing codes and private keys. They may overlap."""
    text, prefixes = source.text, _prefixes_in(source.text)
    for prefix in sorted(prefixes.intersection(_BY_PREFIX)):
        yield from _tokens(source, _BY_PREFIX[prefix])
    if not prefixes.isdisjoint(_OTHER_STARTS):
        yield from url_passwords(source) if source.cut or "@" in text else ()
        yield from _private_keys(source)
    if source.cut or not prefixes.isdisjoint(DSN_STARTS):
        yield from dsn_passwords(source)
    for codes in ACCESS_CODES:
        for found in codes.in_text.finditer(text):
            if len(found[1]) == codes.length or source.is_cut_at(found.end()):
                yield Secret(*found.span(1), codes.what, sure=False)


def _prefixes_in(text: str) -> set[str]:
    if len(text) >= LONG_TEXT:
        literals = Literals(_PREFIXES)
        return {
            p for piece in pieces(text) for p in literals.starting_words(Words(piece)) if p in piece
        }
    position, prefixes = 0, set()
    while start := _ANY_PREFIX.search(text, position):
        prefixes.add(start[0])
        position = start.start() + 1  # prefixes can overlap
    return prefixes


def _tokens(source: Source, shape: _Shape) -> Iterator[Secret]:
    text = source.text
    for found in re.finditer(shape.pattern, text, re.ASCII):
        start, end = found.span(found.re.groups)
        whole = bool(shape.complete(text[start:end]))
        if whole or (source.is_cut_at(end + 1) and not _PLAIN_WORD.fullmatch(found[0])):
            in_escape = start > 0 and text[start - 1] == "\\" and _odd_backslashes(text, start)
            yield Secret(start - in_escape, end, shape.what, whole and shape.sure)


def _private_keys(source: Source) -> Iterator[Secret]:
    text, position = source.text, 0
    while begin := _PEM_START.search(text, position):
        limit = source.string_end(begin.start()) or len(text)
        end = _PEM_END.search(text, begin.end(), limit)
        position = limit if end is None else end.end()
        yield Secret(begin.start(), position, "a private key")


def _odd_backslashes(text: str, end: int) -> bool:
    start = end
    while start and text[start - 1] == "\\":
        start -= 1
    return (end - start) % 2 == 1
