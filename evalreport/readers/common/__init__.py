"""Helpers that the harness readers, the adapters and the generic reader share."""
