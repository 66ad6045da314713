"""What `Secrets` hides and what it leaves, for files as their own libraries write them."""

import configparser
import io
import json
import os
import random
import string
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import quote, quote_plus

import pytest
from ruamel.yaml import YAML

from scaffolder.experiment import App, Arm, Credentials
from scaffolder.git.app_source import AppSource
from scaffolder.run.redaction import Secrets
from support.repos import commit, write

KEY = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
OTHER = "Zq7Lm2Xw9Tb4Hc5Rv8Nd"
ORDINARY = {
    "model": "gpt-4o-mini-2024-07-18",
    "sort_key": "created_at",
    "cache_key_prefix": "shop-7f3a9c1e5b",
    "max_tokens": "12000000",
    "key": "customer_profiles_by_region",
    "client_id": "3f2b8c1e-77aa-4c1d-9e0f-5a6b7c8d9e0f",
    "token_url": "https://login.example.com/oauth2/v2/token",
    "api_key_env": "CRM_API_KEY_2",
    "password_hint": "Ask the 2nd-floor desk for code A7x",
    "secret": "${CRM_SECRET}",
    "key_file": "/etc/shop/a1b2c3d4e5f6a7b8.pem",
    "api_key": "your-api-key-here",
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    commit(folder, {"app.py": "", ".gitignore": "local/\n"})
    return folder


@pytest.fixture
def make_secrets(root, tmp_path, monkeypatch):
    """Makes the secrets of a run with these variables, whose app has read these outside files."""
    app, arms = App(entry_point="app:answer", model="local/any"), [Arm("candidate")]
    plan = {"app": app, "arms": arms, "credentials": Credentials()}
    plan |= dict.fromkeys(["judge", "optimize", "user"])
    source = AppSource(app, root, arms)
    assert source.app_files and not source.extras.links

    def make(files=None, **variables):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", variables)
            secrets = Secrets(SimpleNamespace(folder=root, **plan), source, [])
        write(tmp_path, files or {})
        secrets.saw_files([str(tmp_path / name) for name in files or ()])
        return secrets

    return make


def assert_hidden(secrets, key):
    """The key is in no message and no output, and the output can be had back."""
    for text in (f"refused {key} today", f"/v1/{quote(key, safe='')}/x", f"q={quote_plus(key)}"):
        assert secrets.redact(text).count("[") == 1, text
        assert key not in secrets.redact(text)
        stored = json.loads(secrets.redact_output(json.dumps({"said": text})))
        assert "[value of " in stored["said"]
        assert secrets.restore(stored) == {"said": text}


def assert_left_alone(secrets, *texts):
    for text in texts:
        assert secrets.redact(text) == secrets.redact_output(text) == text


def as_yaml(tree, flow=False):
    writer, text = YAML(), io.StringIO()
    writer.default_flow_style = flow
    writer.dump(tree, text)
    return text.getvalue()


def as_ini(tree):
    parser, text = configparser.ConfigParser(), io.StringIO()
    parser.read_dict(
        {name: {k: v.replace("%", "%%") for k, v in part.items()} for name, part in tree.items()}
    )
    parser.write(text)
    return text.getvalue()


def as_toml(tree):
    return "".join(
        f"[services.{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in part.items())
        for name, part in tree.items()
    )


WRITERS = {
    "config.json": lambda tree: json.dumps({"regions": [{"services": tree}]}),
    "config.json.local": lambda tree: "\ufeff" + json.dumps(tree, indent=2).replace("\n", "\r\n"),
    "comments.json": lambda tree: "// Not for git.\n" + json.dumps(tree, indent=2),
    "Settings.YAML": lambda tree: "---\nother: 1\n---\n" + as_yaml({"services": tree}),
    "settings.yml": lambda tree: as_yaml(tree, flow=True),
    "settings.toml": as_toml,
    "settings.ini": as_ini,
    "local_settings.py": lambda tree: f"SERVICES = {tree!r}\n",
}


@pytest.mark.parametrize("file", WRITERS)
def test_keys_in_a_settings_file_are_hidden_and_its_other_values_are_not(make_secrets, file):
    draw = random.Random(file)
    names = ["api_key", "apiKey", "access-token", "client_secret", "password", "key", "token"]
    for _ in range(4):
        signs = draw.choice(["", "-_", "+/=", "!%#&: é"])
        keys = [
            draw.choice(string.ascii_letters) + f"{n}x7Q{''.join(draw.choices(signs + 'Zk4', k=6))}"
            + "".join(draw.sample(KEY, 24))
            for n in range(3)
        ]  # fmt: skip
        name = draw.choice(names[:5] if signs.endswith("é") else names)
        tree = {f"tool{n}": {name: key} for n, key in enumerate(keys)} | {"shop": ORDINARY}
        secrets = make_secrets({file: WRITERS[file](tree)})
        for key in keys:
            assert_hidden(secrets, key)
        assert_left_alone(secrets, *ORDINARY.values())


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".netrc", "machine crm.example.com\n  login shop\n  password KEY\n"),
        ("logins", "machine a.example login x password y machine b.example login KEY password X"),
        (".pgpass", "# host:port\ndb.example.com:5432:shop:app:KEY\n"),
        (".shoprc", "[crm]\ntoken: KEY\n"),
        (".npmrc", "//registry.example.com/:_authToken=KEY\n"),
        (".git-credentials", "https://shop:KEY@example.com\n"),
        (".aws/credentials", "[default]\naws_secret_access_key = KEY\n"),
        ("app.properties", "! A comment\ncrm.api.key=KEY\n"),
        ("app.ini", "[crm]\ntoken: KEY ; rotated in May\n"),
        ("app.ini", "[crm]\napi_key\xa0= KEY\n"),
        ("app.cfg", '[crm]\nauth token = "KEY"\n'),
        ("app.xml", "<app xmlns='urn:x'><crm><apiKey>KEY</apiKey></crm></app>"),
        ("app.config", '<settings><add key="CrmApiKey" value="KEY"/></settings>'),
        ("secrets/crm", "KEY\n"),
        ("crm_key.txt", "KEY\n"),
        ("secrets.toml", 'crm = "KEY"\n'),
        ("a.json", '{"api_keys": {"crm": "KEY"}}'),
        ("a.json", '{"tokens": ["KEY"]}'),
        ("a.json", '{"headers": {"Authorization": "Bearer KEY"}}'),
        ("a.json", '{"env": [{"name": "CRM_TOKEN", "value": "KEY"}]}'),
        ("a.json", '{"database": "postgres://app:KEY@db.example.com/shop"}'),
        ("a.json", '{"database": "Server=db;User Id=app;Password=KEY;"}'),
        ("a.json", '{"weather": "https://api.example.com/now?units=si&appid=KEY"}'),
        ("a.json", '{"alerts": {"webhookUrl": "https://example.com/catch/KEY"}}'),
        ("a.yaml", "a: &a [*a, *a]\ncrm: !vault\n  token: >-\n    KEY\n"),
        ("a.yaml", "crm:\n  token: KEY\n  home: {{ template }}\n bad indent\n"),
        ("a.yaml", "crm:\n  token: KEY\n" + "# A long file.\n" * 10_000),
        (".env.yaml", "CRM_TOKEN: KEY\n"),
    ],
    ids=lambda value: value[:30],
)
def test_a_key_is_found_where_other_tools_keep_theirs(make_secrets, file, text):
    assert_hidden(make_secrets({file: text.replace("KEY", KEY)}), KEY)


def test_data_and_prose_that_the_app_reads_are_left_alone(make_secrets):
    records = [
        {"key": f"{n:02}{KEY}", "photo": f"https://a.example/?sig={n}{OTHER}"} for n in range(30)
    ]
    files = {
        "documents.json": json.dumps(records),
        "wifi.md": "The guest password: Harbour2027x\n",
        "wifi.txt": "password: Harbour2027x\n",
        "de.json": json.dumps({"password": "Passwort eingeben", "api_key": "Zugangscode"}),
        "broken.json": '{"token": ' + "[" * 100_000,
        "halves.json": '{"password": "half of a pair: \\ud800"}',
        "webhooks.json": json.dumps({"help": "https://shop.example/help/webhooks"}),
        "api.json": json.dumps({"key": "order_status"}),
        "binary": "token\0",
    }
    secrets = make_secrets(files)
    output = json.dumps([records, "Harbour2027x", "Passwort eingeben", "Zugangscode"])
    assert_left_alone(secrets, "https://shop.example/help/webhooks", "order_status")
    assert secrets.redact_output(output) == output


def test_a_secret_that_reads_like_a_label_is_restored(make_secrets):
    secrets = make_secrets(CRM_API_KEY=KEY, DB_PASSWORD="value of CRM")
    text = f"{KEY} is the value of CRM"
    assert secrets.restore(secrets.redact_output(text)) == text


def test_a_label_from_the_first_releases_store_is_restored(make_secrets, tmp_path):
    secrets = make_secrets({"a.ini": f"[crm]\napi_key = {KEY}\n"})
    assert secrets.restore(f"[value of api_key in {tmp_path}/a.ini]") == KEY


@pytest.mark.parametrize(
    ("message", "key"),
    [
        ("404 Client Error for url: /crm?api_key=KEY", KEY),
        ("GET https://a.example/now?q=Oslo&appid=KEY.", KEY),
        ("for url 'https://a.example/v1?key=KEY&alt=json'", "3f2b8c1e-77aa-4c1d-9e0f-5a6b7c8d9e0f"),
        ("<a href='/x?a=1&amp;accessToken=KEY'>", OTHER),
        ("/login?next=%2Fcrm%3Fapi_key%3DKEY%26page%3D2", KEY),
        ("/file?X-Amz-Signature=KEY&X-Amz-Expires=60", KEY),
        ("/file?sv=2024&sig=KEY", "Zq7%2BLm2Xw9Tb4%2FHc5Rv8Nd%3D"),
        ("/hook?token=KEY", "a8Xk29Lm"),
        ("/login?user=app&password=KEY", "sunshine"),
        ("could not reach postgres://app:KEY@db/shop", "hunter2"),
        ("could not reach redis://:KEY@cache:6379", "p@ss-w0rd"),
        ("https://KEY:x@shop.example.com/api", OTHER),
        ("https://KEY@shop.example.com/api", OTHER),
        ("sent {'Authorization': 'Basic KEY'}", "c2hvcDpodW50ZXIyMg=="),
    ],
)
def test_an_unknown_key_in_an_address_is_in_no_message(make_secrets, message, key):
    secrets = make_secrets()
    said = secrets.redact(message.replace("KEY", key))
    before, after = message.split("KEY")
    assert said.startswith(f"{before}[unnamed key") and said.endswith(f"]{after}")
    assert key not in said
    assert secrets.redact(said) == said


def test_a_message_that_repeats_the_key_of_its_address_loses_both(make_secrets):
    assert OTHER not in make_secrets().redact(f"{OTHER} has expired, for url: /crm?token={OTHER}")


def test_each_key_of_a_list_is_restored_as_itself(make_secrets):
    keys = [f"{n}{KEY}" for n in range(30)]
    secrets = make_secrets({"a.json": json.dumps([{"api_key": key} for key in keys])})
    stored = secrets.redact_output(json.dumps(keys))
    assert KEY not in stored
    assert secrets.restore(json.loads(stored)) == keys


def test_ordinary_addresses_are_left_alone(make_secrets):
    secrets = make_secrets()
    assert_left_alone(
        secrets,
        f"/items?id={KEY}&pageToken={OTHER}&cache_key={KEY}&sort_key=created_at&key=blue_widgets",
        "/v1?api_key=YOUR_API_KEY&max_tokens=10000000&code=DISCOUNT20&token=${TOKEN}",
        "postgres://app:${DB_PASSWORD}@db:5432/shop and http://localhost:8080/@me",
        "Basic troubleshooting-and-repair steps",
    )
    link = f"https://shop.example/reset?token={OTHER}"
    assert secrets.redact_output(link) == link


def test_labels_outlast_rotation_and_the_order_of_variables(make_secrets):
    def labels(key, order):
        variables = [("B_API_KEY", key), ("A_TOKEN", key), ("C_API_KEY", "x" + OTHER)][::order]
        secrets = make_secrets({"a.json": json.dumps({"token": key})}, **dict(variables))
        return secrets.labels_in(f"Bearer {key}")

    shaped = f"sk-{OTHER}.{KEY}"
    assert labels(KEY, 1) == labels(KEY, -1) == labels(shaped, 1) == ["A_TOKEN", "B_API_KEY"]
    assert make_secrets(A_TOKEN=KEY).labels_in("application/json") == []


def test_a_value_that_may_be_a_setting_has_a_new_label_once_it_changes(make_secrets):
    [first], [second] = (make_secrets(KB_KEY=value).labels_in(value) for value in (KEY, OTHER))
    assert first != second


def test_threads_learn_and_redact_at_once(make_secrets, tmp_path):
    secrets = make_secrets()

    def read_and_quote(n):
        key, file = f"{n:03}{KEY}", tmp_path / f"{n}.json"
        file.write_text(json.dumps({f"tool{n}": {"api_key": key}}))
        secrets.saw_files([str(file)])
        stored = secrets.redact_output(f"{'.' * 20_000} {key}")
        return KEY not in stored, secrets.restore(stored).endswith(key), secrets.labels_in(key)

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(read_and_quote, range(150)))
    assert found == [(True, True, [f"tool{n}.api_key"]) for n in range(150)]


@pytest.mark.parametrize("password", ["Zq7 Lm2/Xw9+Tb4", "Z7q@Lm2:X9w#é%"])
@pytest.mark.parametrize("is_in_address", [False, True])
def test_a_password_is_hidden_however_it_is_spelled(make_secrets, password, is_in_address):
    """A driver decodes the one in its address, and an HTTP client encodes one that it is given."""
    address = f"postgres://shop:{quote(password, safe='')}@db.test/shop"
    variables = {"DATABASE_URL": address} if is_in_address else {"DB_PASSWORD": password}
    secrets = make_secrets(**variables)
    for spelling in (password, quote(password), quote(password, safe=""), quote_plus(password)):
        text = f"refused {spelling} today"
        stored = secrets.redact_output(json.dumps(text))
        assert "Lm2" not in secrets.redact(text) + stored
        assert secrets.restore(json.loads(stored)) == text
