"""The release gate: rules, their outcomes, the validity checks on those outcomes, and the verdict."""
