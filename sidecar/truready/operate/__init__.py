"""The commands that people run against a cluster: `explain`, `verify` and `retry`."""
