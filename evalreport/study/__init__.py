"""The study: its model, and its parsing from a YAML file, command-line options or Python keywords."""
