"""The commands: parse, wire the parts together, print."""
