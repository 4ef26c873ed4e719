"""Every command against a real broker that asks for TLS, certificates, passwords and ACLs."""

import json
import os
from contextlib import ExitStack, closing

import pytest
import trustme
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from betarank.store.database import Database
from tests import servers
from tests.bridge import records
from tests.cli.running import betarank
from tests.integration.bridging import Bridge, publish
from tests.integration.operating import counted, stop_message, upvotes
from tests.integration.secured import PASSWORD, PLAIN_USERS, SecuredKafka
from tests.integration.site import Site, Worker, eventually
from tests.integration.test_send import token_in

VOTER = "voter-4711"
POLICIES = dict.fromkeys(("votes", "forwarded", "rejected"), "delete")
POLICIES |= dict.fromkeys(("changelog", "rankings"), "compact")
# The table in docs/security.md.
ACLS = {
    "worker": [
        *(("READ", "TOPIC", f".{role}") for role in ("votes", "forwarded", "changelog")),
        *(("WRITE", "TOPIC", f".{role}") for role in ("forwarded", "changelog", "rankings", "rejected")),
        *(("DESCRIBE_CONFIGS", "TOPIC", f".{role}") for role in POLICIES),
        ("READ", "GROUP", ""),
        ("WRITE", "TRANSACTIONAL_ID", "-*"),
    ],
    "sender": [("WRITE", "TOPIC", ".votes")],
    "auditor": [("READ", "TOPIC", ".changelog"), ("READ", "TOPIC", ".rankings")],
}
# A listener and a SASL mechanism.
WAYS = {
    "tls": ("SSL", None),
    "mutual-tls": ("MUTUAL", None),
    "plain": ("SASL_PLAINTEXT", "PLAIN"),
    "scram": ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
    "plain-over-tls": ("SASL_SSL", "PLAIN"),
    "scram-over-tls": ("SASL_SSL", "SCRAM-SHA-512"),
}


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    secured = SecuredKafka(tmp_path_factory.mktemp("secured"))
    secured.broker.start()
    try:
        for user in PLAIN_USERS:
            secured.add_scram_user(user)
        yield secured
    finally:
        secured.broker.kill()


@pytest.fixture(scope="module")
def new_site(kafka, tmp_path_factory):
    """Makes a site with ready-made topics, whose users have the least ACLs, or one fewer."""
    with ExitStack() as sites:

        def make(without=None, topics=POLICIES):
            folder = tmp_path_factory.mktemp("site")
            site = sites.enter_context(Site(kafka.address, folder.name, folder, partitions=2))
            for user, acls in ACLS.items():
                kafka.allow(user, site.prefix, [acl for acl in acls if (user, acl) != without])
            for role, policy in topics.items():
                site.create_topic(role, {"cleanup.policy": policy})
            return site

        yield make


def login(kafka, way, user):
    """The variables for this way to connect. Over TLS, the password comes from a file."""
    listener, mechanism = WAYS[way]
    settings = {"BROKERS": kafka.listener(listener)}
    if listener != "SASL_PLAINTEXT":
        settings["TLS_CA"] = kafka.ca
    if listener == "MUTUAL":
        settings["TLS_CERT"], settings["TLS_KEY"] = kafka.certificate(user)
    if mechanism:
        settings |= {"SASL_MECHANISM": mechanism, "SASL_USERNAME": user}
    if listener == "SASL_PLAINTEXT":
        settings["SASL_PASSWORD"] = PASSWORD
    if listener == "SASL_SSL":
        settings["SASL_PASSWORD_FILE"] = file = kafka.folder / f"{way}-{user}.password"
        file.write_text(f"{PASSWORD}\n")
    return {f"BETARANK_{name}": str(value) for name, value in settings.items()}


def start(site, variables, *flags):
    brokers = ["--brokers", variables["BETARANK_BROKERS"]]
    return site.worker(*brokers, *flags, ready=False, env=os.environ | variables)


def command(name, site, variables, *flags):
    (file := site.folder / "t.csv").write_text(f"comment,voter,vote\na,{VOTER},1\na,other,1\n")
    arguments = {"send": [file], "erase": [VOTER, "--mode=retract"], "verify": ["--database", site.database]}
    usual = ["--prefix", site.prefix, "--log-level=debug"]
    result = betarank(name, *arguments[name], *usual, *flags, **variables)
    assert "Traceback" not in result.output, result.output
    assert PASSWORD not in result.output and VOTER not in result.output
    return result


@pytest.fixture(scope="module")
def started(kafka, new_site):
    """A site for each way, with a worker that logs all it can: in JSON over TLS, and else as text."""
    sites = {way: new_site() for way in WAYS}
    for way, site in sites.items():
        form = "json" if "tls" in way else "text"
        start(site, login(kafka, way, "worker"), "--log-level=debug", "--log-format", form)
    return sites


@pytest.mark.parametrize("way", WAYS)
def test_every_command_works_with_the_least_acls_and_logs_no_secret(kafka, started, way):
    site = started[way]
    [worker] = site.workers
    sender, auditor = login(kafka, way, "sender"), login(kafka, way, "auditor")
    assert command("send", site, sender).exit_code == 0
    for partition in range(2):  # One of each pair is forwarded.
        events = [*upvotes(1), {"thread": "t", "comment": "a", "voter": VOTER, "vote": VOTER}]
        site.send([*events, f'{{"voter": {VOTER}'.encode()], partition=partition)
    worker.wait_until_ready()
    site.settles_on(counted(4))
    assert command("erase", site, sender).exit_code == 0
    site.settles_on(counted(3))
    assert len(site.rejected()) == 4
    assert command("verify", site, auditor).exit_code == 0
    shown = worker.get("/metrics")[1]
    assert worker.stop() == 0
    shown += (log := worker.output())
    assert PASSWORD not in shown and VOTER not in shown and "Traceback" not in shown
    assert "starts again" not in log
    if "tls" in way:
        messages = [json.loads(line)["message"] for line in log.splitlines()]
        assert "stopping after the last checkpoints" in messages


def test_an_intermediate_authority_can_be_the_one_to_trust(kafka, new_site):
    variables = login(kafka, "tls", "sender") | {"BETARANK_TLS_CA": str(kafka.intermediate_ca)}
    assert command("send", new_site(), variables).exit_code == 0


def test_finishing_a_send_needs_read_too(kafka, new_site):
    site, variables = new_site(), login(kafka, "scram", "sender")
    token = token_in(command("send", site, variables).stderr)
    refused = command("send", site, variables, "--resume", token)
    assert refused.exit_code == 1 and "denied" in refused.stderr and site.topic("votes") in refused.stderr
    kafka.allow("sender", site.prefix, [("READ", "TOPIC", ".votes")])
    eventually(lambda: command("send", site, variables, "--resume", token).stdout.startswith("Sent 0 "), 10)


def wrong_logins(kafka):
    """Each one's way, what is changed in it, and what the message has to say."""
    stranger = trustme.CA()
    stranger.cert_pem.write_to_path(other_ca := kafka.folder / "other-ca.pem")
    strangers = dict(zip(("TLS_CERT", "TLS_KEY"), kafka.certificate("stranger", stranger), strict=True))
    no_sasl = dict.fromkeys(("SASL_MECHANISM", "SASL_USERNAME", "SASL_PASSWORD"), "")
    return {
        "wrong-plain-password": ("plain", {"SASL_PASSWORD": f"{PASSWORD}!"}, "user name or password"),
        "wrong-scram-password": ("scram", {"SASL_PASSWORD": f"{PASSWORD}!"}, "user name or password"),
        "wrong-mechanism": ("scram", {"SASL_MECHANISM": "SCRAM-SHA-512"}, "--sasl-mechanism"),
        "no-sasl": ("scram", no_sasl, "--sasl-mechanism"),
        "needless-sasl": ("scram", {"BROKERS": kafka.address}, "--sasl-mechanism"),
        "untrusted-broker": ("tls", {"TLS_CA": other_ca}, "--tls-ca"),
        "wrong-host-name": ("tls", {"BROKERS": f"localhost:{kafka.ports['SSL']}"}, "Hostname mismatch"),
        "no-client-certificate": ("mutual-tls", {"TLS_CERT": "", "TLS_KEY": ""}, "--tls-cert"),
        "untrusted-client": ("mutual-tls", strangers, "--tls-cert"),
        "plaintext-to-tls": ("tls", {"TLS_CA": ""}, "--tls"),
        "tls-to-plaintext": ("tls", {"BROKERS": kafka.address}, "--tls"),
        "unreachable": ("tls", {"BROKERS": kafka.nowhere}, "--brokers"),
        "advertised-elsewhere": ("tls", {"TLS_CA": "", "BROKERS": kafka.listener("LOST")}, "advertise"),
    }


def test_a_wrong_login_is_explained_by_every_command(kafka, new_site):
    site = new_site()
    for name, (way, changes, cause) in wrong_logins(kafka).items():
        variables = login(kafka, way, "worker") | {f"BETARANK_{key}": str(to) for key, to in changes.items()}
        for result in (command(each, site, variables) for each in ("send", "erase", "verify")):
            message = result.stderr.splitlines()[-1]
            assert result.exit_code == 1 and "cannot reach Kafka" in message and cause in message, name
        if name in ("wrong-scram-password", "untrusted-broker", "unreachable"):
            assert stop_message(start(site, variables)) == message


def test_the_worker_names_any_acl_that_it_lacks(kafka, new_site):
    sites = {acl: new_site(without=("worker", acl)) for acl in ACLS["worker"]}
    workers = {acl: start(site, login(kafka, "scram", "worker")) for acl, site in sites.items()}
    for acl, worker in workers.items():
        message, resource = stop_message(worker), sites[acl].prefix + acl[2].rstrip("*")
        assert "denied" in message and resource in message and "security.md" in message


@pytest.mark.parametrize(
    ("name", "user", "acl"),
    [("send", "sender", *ACLS["sender"]), *(("verify", "auditor", acl) for acl in ACLS["auditor"])],
)
def test_a_command_names_an_acl_that_it_lacks(kafka, new_site, name, user, acl):
    site = new_site(without=(user, acl))
    with closing(Database(site.database)) as database:
        database.open(site.prefix)
    result = command(name, site, login(kafka, "scram", user))
    assert result.exit_code == 1 and "denied" in result.stderr and site.prefix + acl[2] in result.stderr


def test_a_missing_topic_is_created_only_with_the_acl_for_that(kafka, new_site):
    site, variables = new_site(topics={}), login(kafka, "scram", "worker")
    message = stop_message(start(site, variables))
    assert f"cannot create {site.prefix}." in message and "operating.md" in message
    kafka.allow("worker", site.prefix, [("CREATE", "TOPIC", ".*")])
    start(site, variables).wait_until_ready()


def test_the_database_password_comes_from_a_file_and_a_wrong_one_is_named_but_not_shown(kafka, tmp_path):
    with (
        servers.Postgres() as server,
        Site(kafka.address, "locked", tmp_path, f"{server.url}/postgres", partitions=1) as site,
    ):
        site.query(f"create role ranker login password '{PASSWORD}'")
        site.query("grant create on schema public to ranker")
        rules = server.folder / "data" / "pg_hba.conf"
        rules.write_text(f"host all ranker all scram-sha-256\n{rules.read_text()}")
        server.restart()
        right = site.database.replace("//postgres@", f"//ranker:{PASSWORD}@")
        wrong = right.replace(PASSWORD, f"{PASSWORD}x")
        kafka_flags = ["--brokers", site.brokers, "--prefix", site.prefix]

        (file := tmp_path / "url").write_text(f"{right}\n")
        flags = [*kafka_flags, "--partitions=1", "--log-level=debug"]
        site.send(upvotes(1))
        worker = Worker([*flags, "--database-file", file], tmp_path / "data", tmp_path / "right.log")
        site.callback(worker.crash)
        worker.wait_until_ready()
        site.settles_on(counted(1))
        assert worker.stop() == 0

        refused = site.worker("--database", wrong, "--log-level=debug", ready=False)
        verified = betarank("verify", *kafka_flags, BETARANK_DATABASE=wrong)
        assert verified.exit_code == 1
        for message in (stop_message(refused), verified.stderr):
            assert "password authentication failed" in message
        assert PASSWORD not in worker.output() + refused.output() + verified.output


def test_the_operators_commands_work_with_the_acls_that_the_manual_lists(kafka, new_site):
    def run(user, *words, status=0):
        result = betarank(*map(str, words), "--prefix", site.prefix, **login(kafka, "scram-over-tls", user))
        assert result.exit_code == status, result.output
        return result.output

    site = new_site()
    worker, backup = site.worker(), site.folder / "backup"
    site.send([*upvotes(1), b"junk"])
    site.settles_on(counted(1))
    kafka.allow("sender", site.prefix, [("READ", "TOPIC", f".{role}") for role in ("changelog", "forwarded")])
    eventually(lambda: run("sender", "backup", backup))  # A broker applies an ACL a moment later.
    kafka.allow("sender", site.prefix, [("READ", "TOPIC", ".votes"), ("DESCRIBE", "GROUP", "")])
    eventually(lambda: run("sender", "status").startswith("OK"))
    bridge = ConsumerGroupTopicPartitions(
        f"{site.prefix}-bridge", [TopicPartition(site.topic("votes"), 0, 0)]
    )
    kafka.admin.alter_consumer_group_offsets([bridge])[bridge.group_id].result()
    assert "Bridge" not in run("sender", "status")
    kafka.allow("sender", site.prefix, [("DESCRIBE", "GROUP", "-bridge")])
    eventually(lambda: f"2 unread in {site.topic('votes')}" in run("sender", "status"))
    kafka.allow("auditor", site.prefix, [("READ", "TOPIC", ".rejected")])
    eventually(lambda: "junk" in run("auditor", "rejected"))
    assert worker.stop() == 0

    assert "raise its count to 3" in run("worker", "resize", 3, status=1)
    enlarging = [("ALTER", "TOPIC", f".{role}") for role in ("votes", "forwarded", "changelog")]
    kafka.allow("worker", site.prefix, [*enlarging, ("READ", "TOPIC", ".rankings")])
    eventually(lambda: "from 2 to 3" in run("worker", "resize", 3))
    site.delete_topic("changelog")
    site.create_topic("changelog", {"cleanup.policy": "compact"})
    run("worker", "restore", backup)


def test_the_bridge_works_with_the_least_acls_and_logs_no_secret(kafka, new_site):
    site = new_site(topics=POLICIES | {"bridge": "compact"})
    acls = [("READ", "TOPIC", ".site.*"), ("READ", "GROUP", "-bridge"), ("WRITE", "TRANSACTIONAL_ID", "-*")]
    acls += [("WRITE", "TOPIC", f".{role}") for role in ("votes", "rejected", "bridge")]
    acls += [("READ", "TOPIC", ".bridge"), ("DESCRIBE_CONFIGS", "TOPIC", ".bridge")]
    kafka.allow("sender", site.prefix, acls)  # The table in docs/bridge.md.
    rows = records.comment(10, 1), records.vote(VOTER, 10), records.vote(VOTER, 10, 5)
    publish(site, records.Connector().write(*rows))
    variables = login(kafka, "scram-over-tls", "sender")
    flags = ["--brokers", variables["BETARANK_BROKERS"], "--log-level=debug"]
    bridge = Bridge(site, *flags, env=os.environ | variables)
    eventually(lambda: (len(site.records("votes")), len(site.rejected())) == (2, 1))
    assert bridge.stop() == 0
    assert PASSWORD not in (log := bridge.output()) and VOTER not in log and "starting again" not in log
