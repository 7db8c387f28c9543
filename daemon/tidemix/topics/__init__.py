"""Topics and their history, learned document by document. No I/O and no clock."""
