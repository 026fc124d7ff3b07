"""Result types and message codes: immutable data that analyses produce and pages consume."""
