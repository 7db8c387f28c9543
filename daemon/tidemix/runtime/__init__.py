"""The worker loop, the tasks that it runs, and their checkpoints."""
