"""The fallback reader for tools that are not in the registry."""
