"""Finding credentials in one line of text, by their shape or by the key before them.

A pattern starts only at a word's start or at fixed text, so the time is linear.
"""

import re

_MASK = "***"

_SHAPES = re.compile(
    r"(?<=://)[^/\s]+(?=@)"
    r"|(?<=\b(?i:bearer) )[\w.~+/=-]{16,}"
    r"|-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY.*?(?:-----END [A-Z0-9 ]{0,40}-----|$)"
    r"|(?<![\w-])(?:eyJ|LS0tLS1CRUdJTi)[\w+/=-]{12,}(?:\.[\w-]+)*"  # JWTs; JSON and PEM in base64
    r"|(?<![\w-])(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-)[\w-]{20,}"
    r"|(?<![^\s\"'=(])[^\s\"'=(:@/]+:[^\s@]{1,200}(?:@[^\s@]{0,200}){0,3}?(?=@(?:tcp[46]?|unix)\()"
    r"|(?<=[?&]sig=)[^\s&\"'\\]+|(?<=\\u0026sig=)[^\s&\"'\\]+"  # JSON can spell & as \u0026
)
#: Whoever has the rest of such a URL can post to the chat, or call the function.
_SECRET_URL = re.compile(
    r"""(?P<start>
        hooks\.slack(?:-gov)?\.com/\w+/ | discord(?:app)?\.com/api/(?:v\d+/)?webhooks/
        | \.office(?:365)?\.com/webhook(?:b2)?/ | api\.telegram\.org/bot
        | /hooks?/ (?=[\w-]{17}) (?=[A-Za-z_-]{0,40}\d)
        | [?&](?:key|code|auth|jwt)= (?=[\w%.~+/=-]{16})
    ) [^\s&"'\\]*[^\s&"'\\:,.;)]""",
    re.VERBOSE,
)
_KEY = re.compile(
    r"""(?<![\w.-]) (?P<name> [\w.-]*? (?:
        pass(?:word|wd|phrase) | pwd | [_.-]pass | [_.-]auth | (?<=")auth
        | (?:api|access|account|private|secret|signing|encryption)[_.-]?key | key-data
        | (?P<header> authorization | cookie )
        | (?P<noun> secret | token | credentials? | signature )
    ))
    (?P<quote> \\*+["'] )?
    (?P<sign> [ ]?(?:=>|:=|:)[ ]? | [ ]=[ ] | = | [ ] )""",
    re.IGNORECASE | re.VERBOSE,
)
# A quote may be escaped, as in JSON within JSON. One that is never closed runs to the end.
_QUOTED = re.compile(
    r"""(?:\[|b|\[\]string\{)?(?P<quote>\\*+["'])(?!: )(?P<value>.*?)(?:(?<!\\)(?P=quote)|$)"""
)
_BARE = re.compile(r"""(?P<value>[^\s&;,'"]+)""")
_HEADER = re.compile(
    r"""\[?(?:(?:basic|bearer|digest|negotiate|ntlm|token|apikey|aws4-[\w-]+)[ ])?
    (?P<value> [\w-]+=(?:"[^"]*"|[^\s,;'"]*) (?:[,;][ ]?[\w-]+=(?:"[^"]*"|[^\s,;'"]*))*
    | [^\s,;'"]+ )""",
    re.IGNORECASE | re.VERBOSE,
)
_NO_SECRET = re.compile(r"(?:true|false|null|none|<nil>|\.\.\.|\*\*\*(?:\.\.\.)?|)", re.IGNORECASE)
#: How the cause of an error begins, as in "cannot read the password: no such file".
_CAUSE = re.compile(
    r"(?:an?|the|this|it|is|no|not|too|must|may|cannot|could|failed|unable|error|open|read|field"
    r"|context|connection|permission|invalid|missing|required|empty|expired|denied|forbidden"
    r"|unauthorized|timeout|eof|secrets?|[45]\d\d)(?:[ ,;:]|\.*$)",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r"""(?:[A-Za-z][a-z]*,? (?![\w.-]+[:=]\S|[\w.-]+: \S+$)|\w+: )""")


def mask(line: str) -> str:
    line = _SECRET_URL.sub(rf"\g<start>{_MASK}", _SHAPES.sub(_MASK, line))
    parts, done = [], 0
    for key in _KEY.finditer(line):
        if key.end() > done and (found := _value(key)):
            value = found["value"]
            if found.re is not _QUOTED:
                value = value.rstrip(")]}")
            if not _NO_SECRET.fullmatch(value):
                parts += [line[done : found.start("value")], _MASK]
                done = found.start("value") + len(value)
    return "".join(parts) + line[done:]


def _value(key: re.Match[str]) -> re.Match[str] | None:
    """Return what is assigned to a key, or None where the key is only a word in a message."""
    line, at, sign = key.string, key.end(), key["sign"]
    before = line[max(key.start() - 4, 0) : key.start()]
    if sign == " " and (key["quote"] or not key["name"].startswith("--")):
        return None
    if "=" not in sign and before.endswith(("/", ":")):  # "phase/token: ..." names a check
        return None
    if quoted := _QUOTED.match(line, at):
        return quoted
    if "=" not in sign:
        if line.startswith("{", at):  # its own keys are looked at
            return None
        if key["quote"]:
            if not before.rstrip("\\\"' ").endswith(("{", ",")):  # secret "db-password": ...
                return None
        elif sign.endswith(" ") and _is_prose(key):
            return None
    return (_HEADER if key["header"] else _BARE).match(line, at)


def _is_prose(key: re.Match[str]) -> bool:
    line, at = key.string, key.end()
    if key["header"] and (found := _HEADER.match(line, at)) and found.start("value") > at:
        return False
    # Errors speak of "a token" far more often than of "an api_key" or "a client_secret".
    is_word = key["name"] in (key["noun"], key["header"]) or key["sign"] == " "
    return bool(_CAUSE.match(line, at) or (is_word and _SENTENCE.match(line, at)))
