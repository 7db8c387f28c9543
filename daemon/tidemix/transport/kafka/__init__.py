"""The Kafka side of the port: consumer groups, transactions, and state in compacted topics."""
