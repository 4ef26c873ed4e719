"""What the operator's commands do: send, status, rejected, verify, backup, restore and resize.

They reach a deployment through Kafka and SQL, and never talk to a worker.
"""
