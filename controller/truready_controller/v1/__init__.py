"""Stubs of the phase-detail service, generated from proto/ by `make proto`."""
