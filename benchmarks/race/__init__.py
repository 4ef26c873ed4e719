"""betarank and its peers on the same votes, through real Kafka into SQL."""
