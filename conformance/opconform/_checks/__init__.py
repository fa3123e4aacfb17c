"""The checks that turn what a backend did into findings."""
