"""One package for each evaluation harness whose format needs more than an adapter."""
