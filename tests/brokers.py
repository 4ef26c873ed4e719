"""The local Kafka broker with what only tests need: other settings, more listeners and several nodes."""

from dataclasses import dataclass, field

from betarank.local.child import LOOPBACK
from betarank.local.kafka import Broker, new_cluster_id
from tests.ports import claim_port


@dataclass(frozen=True)
class Quorum:
    """What the nodes of one cluster share. Node n's controller listens on `ports[n]`."""

    ports: tuple[int, ...] = field(default_factory=lambda: (claim_port(),))
    cluster_id: str = field(default_factory=new_cluster_id)


class ClusterNode(Broker):
    """`properties` add to or replace the server's settings, and `listeners` maps further security protocols,
    such as SASL_SSL, to their ports. The nodes of a larger cluster share a `quorum`: launch them all before
    waiting for any.
    """

    def __init__(self, port, data, properties=None, *, listeners=None, quorum=None, node=0):
        super().__init__(port, data)
        quorum, listeners = quorum or Quorum(), {"PLAINTEXT": self.port, **(listeners or {})}
        served = ",".join(f"{protocol}://{LOOPBACK}:{at}" for protocol, at in listeners.items())
        protocols = ",".join(f"{protocol}:{protocol}" for protocol in listeners)
        replicas = min(3, len(quorum.ports))
        self.cluster_id = quorum.cluster_id
        self.properties |= {
            "node.id": node,
            "controller.quorum.voters": ",".join(f"{n}@{LOOPBACK}:{at}" for n, at in enumerate(quorum.ports)),
            "listeners": f"{served},CONTROLLER://{LOOPBACK}:{quorum.ports[node]}",
            "advertised.listeners": served,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": replicas // 2 + 1,
            **(properties or {}),
        }
