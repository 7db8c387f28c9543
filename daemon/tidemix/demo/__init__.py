"""Made-up traffic with planted events, for the demo."""
