"""The policy: its model, and the reading of its text."""
