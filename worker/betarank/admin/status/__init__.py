"""`betarank status`: health and lag, read from Kafka and SQL with no help from a worker. See survey.py."""
