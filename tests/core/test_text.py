"""Other programs' text, on its way into a reason."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from truready_controller.text import LINE_LIMIT, one_line


@given(st.text(), st.integers(1, 300))
def test_any_text_becomes_one_short_printable_line(text, repeats):
    line = one_line(text * repeats)
    assert line.isprintable()
    assert len(line) <= LINE_LIMIT


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("dial postgres://app:hunter2@db/x", "dial postgres://***@db/x"),
        ("sent Bearer abcdefghijklmnop.qrs", "sent Bearer ***"),
        ("GET /x?token=hunter2&a=b", "GET /x?token=***&a=b"),
    ],
)
def test_credentials_are_masked(text, shown):
    assert one_line(text) == shown


KEYS = """password passwd pwd DB_PASS passphrase api_key api-key apiKey X-Api-Key access_key token
AWS_SECRET_ACCESS_KEY client_secret clientSecret private_key credentials secret accessToken
spring.datasource.password client-key-data""".split()  # noqa: SIM905
FORMS = [
    *("K=V", "K = V", "K: V", "K:V", "K: 'V'", 'K="V"', "K => 'V'", "K=b'V'", "?K=V&a=b"),
    *('{"K": "V"}', '{"a":1,"K":"V"}', "{'K': 'V'}", '{"K": V}', r"{\"K\":\"V\"}", '"K": ["V"]'),
    *("{User:bob K:V}", "run --K V", "run --K=V", "login failed: K: V user: bob", '{"K": "V'),
]


@pytest.mark.parametrize("form", FORMS)
def test_a_value_is_masked_under_any_key(form):
    for key, value in itertools.product(KEYS, ["x", "hunter2", "swordfish", "a/B+c=="]):
        text, shown = (form.replace("V", v).replace("K", key) for v in (value, "***"))
        assert one_line(text) == shown


PEM = "-----BEGIN RSA PRIVATE KEY-----\nMIIEow\nIBAAKC\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Authorization: Basic x", "Authorization: Basic ***"),
        ("authorization: bearer x was refused", "authorization: bearer *** was refused"),
        ("Proxy-Authorization: abc123", "Proxy-Authorization: ***"),
        ('Authorization: Digest username="a", response="b" sent', "Authorization: Digest *** sent"),
        ("map[Authorization:[Basic eDp5]]", "map[Authorization:[Basic ***]]"),
        ("{'Authorization': 'Basic x'}", "{'Authorization': '***'}"),
        ("Cookie: a=b; session=c sent", "Cookie: *** sent"),
        (r'{"password": "a \" b, c", "user": "bob"}', '{"password": "***", "user": "bob"}'),
        ('{"secret": {"token": "x"}}', '{"secret": {"token": "***"}}'),
        ('{"auths":{"r":{"auth":"eDp5"}}}', '{"auths":{"r":{"auth":"***"}}}'),
        ("bad secret: password: x", "bad secret: password: ***"),
        ("password:\n  swordfish was refused", "password: *** was refused"),
        (f"cannot parse {PEM} here", "cannot parse *** here"),
        (f"cannot parse {PEM[:40]}", "cannot parse ***"),
        ("bad eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln here", "bad *** here"),
        ("as ghp_" + "a1" * 18, "as ***"),
        ("open op:hunter2@tcp(db:3306)/x: refused", "open ***@tcp(db:3306)/x: refused"),
        ('dsn="op:a@b/c@unix(/run/db)/x"', 'dsn="***@unix(/run/db)/x"'),
        ("GET https://b.test/c?sv=1&sig=a%2Fb&se=2", "GET https://b.test/c?sv=1&sig=***&se=2"),
        (r'"https://b.test/c?sv=1\u0026sig=ab"', r'"https://b.test/c?sv=1\u0026sig=***"'),
        ("https://f.test/run?code=abcdefgh12345678==", "https://f.test/run?code=***"),
        (
            'Post "https://hooks.slack.com/services/T/B/x"',
            'Post "https://hooks.slack.com/services/***"',
        ),
        ("https://discord.com/api/webhooks/1/x: 404", "https://discord.com/api/webhooks/***: 404"),
        (
            "https://a.webhook.office.com/webhookb2/b/c",
            "https://a.webhook.office.com/webhookb2/***",
        ),
        ("https://api.telegram.org/bot1:x/send", "https://api.telegram.org/bot***"),
        ("https://chat.test/hooks/" + "a1" * 13, "https://chat.test/hooks/***"),
    ],
)
def test_headers_and_known_shapes_are_masked(text, shown):
    assert one_line(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        'secrets "tls" not found',
        "dial op@tcp(db:3306)/x",
        "GET https://op.ns.svc/hooks/validate?timeout=10s&code=404",
        'secret "db-password": not found',
        "may not get secrets in ns",
        "access/secrets: this pod's account may not list secrets",
        "phase/token: the controller has not reported it",
        "phase/api-key: waiting",
        "phase/credentials failed: no such file",
        "automountServiceAccountToken: false",
        "failed to get token: dial tcp 10.0.0.1:443: connection refused",
        "cannot fetch token: 401 Unauthorized",
        "reading credentials: x509: certificate has expired",
        "cannot read the password: no such file",
        "get secret: EOF",
        'Get "https://idp/token": context deadline exceeded',
        'Get "https://idp/?token=": EOF',
        'User "system:serviceaccount:external-secret:default" cannot list leases',
        "secretName: tls, tokens: 5, bypass: on",
        "--token is required",
        "must hold no credentials: put them in `headers`",
        "authorization: webhook denied the request",
        "-----BEGIN CERTIFICATE----- MIIB",
    ],
)
def test_an_ordinary_message_is_left_alone(text):
    assert one_line(text) == text


PIECES = [
    *("password", "token", "Authorization", "--secret", "Basic ", "Bearer ", "x", "the ", "false"),
    *("@tcp(", "?sig=", "hooks.slack.com/services/"),
    *(": ", "=", '": "', "://", "***", "...", "eyJhbGciOiJIUzI1NiJ9", PEM, *" :\"'\\{}[],;/@\0"),
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=20), st.sampled_from([0, *range(470, 500, 3)]))
def test_a_second_pass_changes_nothing(pieces, padding):
    line = one_line("." * padding + " " + "".join(pieces))
    assert one_line(line) == line
    assert len(line) <= LINE_LIMIT
