"""Online learning from Kafka: blend weights for ad scorers, and topic histories for analysts."""
