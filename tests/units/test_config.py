"""stopline.yaml and .env as people save them."""

import codecs
import re
from pathlib import Path

import pytest

from connectors.common.inputs import seconds
from stopline import config
from stopline.config_files import ConfigError
from stopline.env_file import parse_env

FILE = """\
public_url: https://stopline.example.com/
retention: 2w
tools:
  refund:
    url: https://shop.example.com/refunds/{{order_id}}
    headers: {Authorization: "Bearer ${SHOP_TOKEN}"}
    receiver_dedupes: no
    body: {country: NO, at: 12:30, zip: 01234, on: 2026-12-25, amount: 1.50, literal: "$${HOME}"}
"""
TOKEN = {"SHOP_TOKEN": "shop-token-1"}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, **environ):
        (tmp_path / "stopline.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return config.load(environ)

    return load


@pytest.mark.parametrize(
    "saved",
    [FILE, FILE.replace("\n", "\r\n"), codecs.BOM_UTF8 + FILE.encode(), FILE.encode("utf-16"), f"---\n{FILE}\n\n"],
    ids=range(5),
)
def test_a_file_means_the_same_however_it_was_saved(load, saved):
    settings = load(saved, **TOKEN)
    refund = settings.tools["refund"]
    assert (settings.public_url, settings.retention) == ("https://stopline.example.com", 14 * 86400)
    assert (refund.receiver_dedupes, refund.headers, settings.secret_values) == (
        False,
        {"Authorization": "Bearer shop-token-1"},
        ("shop-token-1",),
    )
    assert refund.body == {
        "country": "NO",
        "at": "12:30",
        "zip": "01234",
        "on": "2026-12-25",
        "amount": 1.5,
        "literal": "${HOME}",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILE, r"line 6: tools.refund.headers.Authorization: the variable SHOP_TOKEN is not set"),
        ("retention: 1d\nretention: 2d", r"line 2: retention: this is already set on line 1"),
        ("\naprovers: [a@b.example]", r"line 2: aprovers: .*Did you mean 'approvers'\?"),
        ("tools:\n  a:\n    url: shop.example", r"line 3: tools.a.url: write a full web address"),
        ("tools:\n  a:\n    url: https://{{host}}/x", r"line 3: tools.a.url: .*never in the host"),
        ("tools:\n  a:\n    dedupe_key: {{a b}}", r"line 3: tools.a.dedupe_key: put quotes around"),
        ("tools:\n  my tool:\n    url: https://a.example", r"line 2: tools.my tool: .*no spaces"),
        (
            "tools:\n  a:\n    url: https://a.example\n    approval: sometimes",
            r"line 4: tools.a.approval: write always, never",
        ),
        (
            "tools:\n  a:\n    url: https://a.example/{{ordr}}\n    parameters: {properties: {order: {}}}",
            r"line 2: .*Did you mean 'order'",
        ),
        (
            "tools:\n  a:\n    url: https://a.example\n    parameters: {type: objekt}",
            r"line 4: .*not a valid JSON Schema",
        ),
        ("keys:\n  n8n: {secret: x, tools: [nope]}", r"line 2: keys.n8n.tools: there is no tool named 'nope'"),
        ("keys:\n  n8n: {secret: x, providers: [defualt]}", r"keys.n8n.providers: .*'defualt'. Did you mean 'default'"),
        ("email:\n\turl: x", r"line 2: this is not valid YAML.*not tabs"),
        ("email: {url: 'smtp://u:p/w@mail.example'}", r"line 1: email.url: .*%2F for /"),
        ("allow_hosts: [http://n8n:5678]", r"line 1: allow_hosts.0: .*no http://"),
        ("signing_secret: hunter2", r"line 1: signing_secret.0: write whsec_"),
        ("a: &a [*a]", r"refers to itself"),
        ("retention:30d", r"line 1: .*a space after the colon"),
        ("\nretention: 30d # caf\xe9".encode("latin-1"), r"line 2 is not UTF-8"),
    ],
)
def test_a_wrong_file_says_what_and_where(load, content, message):
    with pytest.raises(ConfigError, match=f"stopline.yaml.*{message}"):
        load(content)


def test_variables_override_the_file_and_customary_ones_only_fill_it_in(load):
    variables = {"STOPLINE_RETENTION": "1d", "STOPLINE_PROVIDER__MODEL": "m", "STOPLINE_ALLOW_HOSTS": "n8n, 10.0.0.0/8"}
    variables |= {
        "OPENAI_API_KEY": "from-env",
        "OPENAI_BASE_URL": "http://127.0.0.1:9/env",
        "STOPLINE_LIMITS_MAX_STEPS": "3",
    }
    settings = load("retention: 2d\nprovider: {base_url: 'http://127.0.0.1:9/file'}", **variables)
    assert (settings.retention, settings.allow_hosts, settings.limits.max_steps) == (86400, ["n8n", "10.0.0.0/8"], 3)
    assert (settings.provider.model, settings.provider.api_key, settings.provider.base_url) == (
        "m",
        "from-env",
        "http://127.0.0.1:9/file",
    )
    assert load("retention: 2d", STOPLINE_CONFIG_YAML="retention: 3d").retention == 3 * 86400


def test_a_wrong_variable_is_named_and_its_value_is_not_repeated(load):
    with pytest.raises(ConfigError, match=r"STOPLINE_EMAIL_URL: email\.url: write smtp://") as raised:
        load("", STOPLINE_EMAIL_URL="user:hunter2@mail.example", STOPLINE_EMAIL_FROM="a@b.example")
    assert "hunter2" not in str(raised.value)


def test_an_env_file_is_read_as_people_write_it():
    text = '# keys\r\nexport A=1\r\n\r\nB = "two words" # note\r\nC=pa$$word\r\nA=1\r\nD=\r\n'
    assert parse_env(text, ".env") == {"A": "1", "B": "two words", "C": "pa$$word", "D": ""}


@pytest.mark.parametrize(
    ("text", "message"),
    [("A=1\n\nA=2", "line 3: A is set twice"), ("A=1\nB: 2", "line 2: write NAME=value"), ('A="open', "line 1")],
)
def test_a_wrong_env_file_says_where(text, message):
    with pytest.raises(ConfigError, match=message):
        parse_env(text, ".env")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (90, 90),
        ("90", 90),
        ("90s", 90),
        ("15m", 900),
        ("PT15M", 900),
        ("1h 30m", 5400),
        ("P1DT2H", 93600),
        ("2 days", 172800),
    ],
)
def test_durations(written, meant):
    assert seconds(written) == meant


@pytest.mark.parametrize("written", ["-5", "P1M", "1,5h", "5 parsecs", True, "1.2.3", "m"])
def test_what_is_not_plainly_a_duration_is_refused(written):
    with pytest.raises(ValueError, match="length of time"):
        seconds(written)


def test_the_documented_example_loads_and_every_setting_is_documented(load):
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    example = re.search(r"```yaml\n(.*?)```", page, re.S)[1]
    variables = {name: f"value-of-{name}" for name in re.findall(r"\$\{(\w+)\}", example)}
    assert load(example, **variables).tools["refund"].policy.quorum == 2
    assert [
        path
        for path in sorted(set(config.variables().values()))
        if f"`{path}`" not in page and not path.startswith("limits.")
    ] == []
