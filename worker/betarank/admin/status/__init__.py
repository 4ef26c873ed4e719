"""Is it all right, and how far behind? The answer comes from Kafka and SQL, and needs no worker."""
