"""The reader for promptfoo's JSON and JSON Lines output."""
