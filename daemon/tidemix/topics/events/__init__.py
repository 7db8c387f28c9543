"""The rules that tell when topics begin, split, merge and end. `judge` is the way in."""
