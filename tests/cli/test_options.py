from pathlib import Path

import pytest

from betarank.cli.options import as_text, flag, load, variable
from betarank.errors import BadInput
from betarank.settings import SETTINGS, SWITCH, Settings
from tests.cli.running import betarank

LOGIN = {"BETARANK_SASL_MECHANISM": "scram-sha-256", "BETARANK_SASL_USERNAME": "me"}


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "settings.toml").write_text(text)
        return tmp_path / "settings.toml"

    return write


def test_flags_beat_variables_which_beat_the_file(config):
    path = config(
        'top = 1\nstandbys = 2\nprior = [3, 2]\nrerank = true\ntls = true\nbrokers = ["a:1", "b:2"]'
    )
    variables = {"BETARANK_TOP": "5", "BETARANK_STANDBYS": "0", "BETARANK_PRIOR": "", "BETARANK_TLS": "no"}
    assert load(SETTINGS, {"top": "7", "rerank": False}, variables, path) == Settings(
        top=7, standbys=0, prior=(3, 2), brokers="a:1,b:2"
    )


def test_a_misspelt_key_gets_the_right_one(config):
    for result, right in [
        (betarank("run", "--partition", "3"), "--partitions"),
        (betarank("run", BETARANK_PARTITION="3"), "Did you mean BETARANK_PARTITIONS?"),
        (betarank("run", "--config", config("log-level = 'info'")), "Did you mean log_level?"),
        (betarank("run", BETARANK_CONFIG=str(config("[betarank]\ntop = 3"))), "not under [betarank]"),
    ]:
        assert result.exit_code == 2 and right in result.stderr


@pytest.mark.parametrize(
    "name",
    ["TPO", "BROKER", "KAFKA_BROKERS", "DATABASE_URL", "DB", "SSL", "TLS_ENABLED", "SASL_USER", "LOGLEVEL"],
)
def test_a_variable_that_was_meant_as_a_setting_is_an_error(name):
    with pytest.raises(BadInput, match=f"BETARANK_{name} is no setting"):
        load(SETTINGS, {}, {f"BETARANK_{name}": "x"}, None)


def test_a_deployments_own_variables_are_ignored_and_named(tmp_path):
    own = "VERSION IMAGE IMAGE_TAG TAG HOME ENV COMMIT RELEASE REVISION BUILD URL USER UID NAMESPACE CPUS"
    names = [f"BETARANK_{name}" for name in own.split()]
    (tmp_path / "votes.csv").write_text("comment,vote\na,1")
    result = betarank("rank", tmp_path / "votes.csv", **dict.fromkeys(names, "1.4.2"))
    assert result.exit_code == 0 and all(f"ignoring the variable {name}," in result.stderr for name in names)


def test_variables_that_kubernetes_sets_for_a_service_are_no_error():
    names = ["SERVICE_HOST", "SERVICE_PORT_HTTP", "PORT", "PORT_6066_TCP_ADDR", "DB_SERVICE_HOST", "DB_PORT"]
    assert load(SETTINGS, {}, {f"BETARANK_{name}": "x" for name in names}, None) == Settings()


@pytest.mark.parametrize(
    "arguments",
    [
        "--prefix=a/b",
        "--prefix=",
        "--prior=1",
        "--prior=0,1",
        "--prior=0.5,0.5",
        "--top=0",
        "--top=1001",
        "--http=6066",
        "--http=host:65536",
        "--brokers=kafka",
        "--brokers=http://a:1",
        "--sasl-mechanism=GSSAPI",
        "--session-timeout=6000",
        "--session-timeout=nan",
        "--method=thompson",
        "--partitions=0",
        "--tls-ca=absent.pem",
        "--database=a.sqlite",
    ],
)
def test_a_wrong_value_is_refused_with_what_it_must_be(arguments):
    result = betarank("run", arguments)
    assert result.exit_code == 2 and f"{arguments.partition('=')[0]} must be " in result.stderr


def test_secrets_come_from_files_and_never_show(tmp_path):
    (tmp_path / "password").write_text("hunter2\n")
    (tmp_path / "url").write_text("postgresql://me:hunter2@db/votes\n")
    variables = LOGIN | {"BETARANK_SASL_PASSWORD_FILE": str(tmp_path / "password")}
    settings = load(SETTINGS, {"database_file": tmp_path / "url"}, variables, None)
    assert (settings.sasl_password, settings.database) == ("hunter2", "postgresql://me:hunter2@db/votes")
    assert "hunter2" not in repr(settings)
    for result in (
        betarank("run", "--sasl-password=hunter2", **LOGIN),
        betarank("run", "--sasl-password-file=hunter2", **LOGIN),
        betarank("run", "--database=mysql://me:hunter2@db"),
        betarank("run", BETARANK_SASL_PASSWORD="hunter2", **variables),
    ):
        assert result.exit_code == 2 and "hunter2" not in result.output


@pytest.mark.parametrize(
    "secret",
    [
        "postgresql://me:hunter2@db/votes",
        "postgresql://:hunter2@db",
        "postgresql://me@server:/hunter2:@hunter2@db:5432/votes",
        "postgresql://db/votes?user=me&password=hunter2",
        "host=db password='hunter2 hunter2'",
        "me:hunter2@kafka:9092",
    ],
)
def test_a_password_in_the_wrong_place_never_shows(secret, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in (
        [secret],
        ["rank", secret],
        ["rank", "-", "--limit", secret],
        ["rank", "-", "--zone", secret],
        ["run", secret],
        ["run", "--brokers", secret],
        ["run", "--config", secret],
        ["run", "--tls-ca", secret],
        ["show", "t", "--data", f"postgresql://{secret}"],
        ["compare", secret, "1,0"],
    ):
        result = betarank(*arguments)
        assert result.exit_code and "hunter2" not in result.output, arguments


def test_half_given_security_never_means_none():
    assert Settings(tls_ca=Path(__file__)).tls
    with pytest.raises(BadInput, match="also needs sasl_password"):
        load(SETTINGS, {}, LOGIN, None)


@pytest.mark.parametrize("command", ["run", "send", "verify", "erase"])
def test_every_command_that_talks_to_kafka_takes_tls_and_sasl(command):
    text = betarank(command, "--help").stdout
    assert all(flag(name) in text for name in SETTINGS if name.startswith(("tls", "sasl")))


def test_the_manual_has_the_table_that_the_definitions_give():
    rows = []
    for name, setting in SETTINGS.items():
        form, default = setting.metadata["form"], setting.default
        shown = f"`{flag(name)}`" if setting.metadata["flag"] else f"`{variable(name)}` (no flag)"
        default = "" if default in (None, "") else f"`{as_text(default)}`"
        values = "a switch" if form is SWITCH else form.expected
        rows.append(f"| {shown} | {default} | {setting.metadata['meaning']} | {values} |\n")
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert f"| --- |\n{''.join(rows)}\n" in manual, "".join(rows)
