"""A real broker with a listener for each way to connect, which denies whatever no ACL allows."""

from functools import cached_property

import trustme
from confluent_kafka import admin as kafka
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem

from betarank.local.child import LOOPBACK
from tests.brokers import ClusterNode
from tests.ports import claim_port

PASSWORD = "open-s3same,="
PLAIN_USERS = ("worker", "sender", "auditor")


class SecuredKafka:
    """Anonymous clients may do anything: those of `address`, in plaintext, and of the listener SSL.

    The listener LOST tells its clients to go to `nowhere`, a closed port. An intermediate authority signs
    the broker's certificate, which has no Authority Key Identifier: Pythons differ in whether they mind.
    """

    def __init__(self, folder):
        self.folder, self._authority = folder, trustme.CA(key_type=trustme.KeyType.ECDSA)
        self.ports = {name: claim_port() for name in ("SSL", "MUTUAL", "SASL_PLAINTEXT", "SASL_SSL", "LOST")}
        self.ca, self.nowhere = folder / "ca.pem", f"{LOOPBACK}:{claim_port()}"
        self._authority.cert_pem.write_to_path(self.ca)
        self.intermediate_ca = folder / "intermediate.pem"
        self.address = f"{LOOPBACK}:{(port := claim_port())}"
        self.broker = ClusterNode(port, folder / "kafka", self._properties(), listeners=self.ports)

    @cached_property
    def admin(self):
        return kafka.AdminClient({"bootstrap.servers": self.address, "log_level": 2})

    def listener(self, name):
        return f"{LOOPBACK}:{self.ports[name]}"

    def certificate(self, user, authority=None):
        """The files of a certificate and of its key."""
        issued = (authority or self._authority).issue_cert(LOOPBACK, common_name=user)
        files = [self.folder / f"{user}.{kind}" for kind in ("pem", "key")]
        issued.cert_chain_pems[0].write_to_path(files[0])
        files[1].write_bytes(_pkcs8(issued))
        return files

    def add_scram_user(self, user):
        for mechanism in (kafka.ScramMechanism.SCRAM_SHA_256, kafka.ScramMechanism.SCRAM_SHA_512):
            how = kafka.ScramCredentialInfo(mechanism, 4096)
            change = kafka.UserScramCredentialUpsertion(user, how, PASSWORD.encode())
            self.admin.alter_user_scram_credentials([change])[user].result()

    def allow(self, user, prefix, acls):
        """An ACL is an operation, a resource type and a name. A name that ends in `*` is a prefix."""
        bindings = [
            kafka.AclBinding(
                kind, prefix + name.rstrip("*"), "PREFIXED" if name.endswith("*") else "LITERAL",
                f"User:{user}", "*", operation, "ALLOW",
            )
            for operation, kind, name in acls
        ]  # fmt: skip
        for created in self.admin.create_acls(bindings).values() if bindings else ():
            created.result()

    def _properties(self):
        intermediate = self._authority.create_child_ca(key_type=trustme.KeyType.ECDSA)
        intermediate.cert_pem.write_to_path(self.intermediate_ca)
        certificate, key = self.certificate("broker", intermediate)
        chain = _without_key_identifiers(certificate, intermediate) + intermediate.cert_pem.bytes()
        (store := self.folder / "broker.store").write_bytes(key.read_bytes() + chain)
        advertised = {"PLAINTEXT": self.address, **{name: self.listener(name) for name in self.ports}}
        advertised["LOST"] = self.nowhere
        protocols = {name: name for name in advertised}
        protocols |= {"MUTUAL": "SSL", "LOST": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        users = " ".join(f'user_{user}="{PASSWORD}"' for user in PLAIN_USERS)
        properties = {
            "advertised.listeners": ",".join(f"{name}://{at}" for name, at in advertised.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": store,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca,
            "ssl.principal.mapping.rules": "RULE:^.*CN=([a-z]+).*$/$1/",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
            "listener.name.sasl_ssl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        }
        module = "org.apache.kafka.common.security.{}LoginModule required {};".format
        for listener, scram in (("sasl_plaintext", "scram-sha-256"), ("sasl_ssl", "scram-sha-512")):
            properties[f"listener.name.{listener}.plain.sasl.jaas.config"] = module("plain.Plain", users)
            properties[f"listener.name.{listener}.{scram}.sasl.jaas.config"] = module("scram.Scram", "")
        return properties


def _pkcs8(issued):
    """Kafka reads no other form of key."""
    key = pem.load_pem_private_key(issued.private_key_pem.bytes(), None)
    return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())


def _without_key_identifiers(file, authority):
    """The certificate signed anew, with its host names as the only extension."""
    old = x509.load_pem_x509_certificate(file.read_bytes())
    names = old.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    new = x509.CertificateBuilder(
        old.issuer, old.subject, old.public_key(), old.serial_number,
        old.not_valid_before_utc.replace(tzinfo=None), old.not_valid_after_utc.replace(tzinfo=None), [names],
    )  # fmt: skip
    key = pem.load_pem_private_key(authority.private_key_pem.bytes(), None)
    return new.sign(key, hashes.SHA256()).public_bytes(pem.Encoding.PEM)
