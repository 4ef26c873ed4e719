"""A site's change records, as Debezium writes them, to events."""
