"""`truready demo`, and the local control plane that the tests use too."""
