"""How fast tidemix is, beside its peers and by the clock. See docs/performance.md."""
