"""Sets a failure against the known failures, and keeps what they do not describe."""
