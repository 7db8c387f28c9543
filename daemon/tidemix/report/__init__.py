"""The history as one self-contained page. No I/O and no clock."""
