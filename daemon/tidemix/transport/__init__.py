"""Where records come from and results go: one port, with a Kafka side and a files side."""
