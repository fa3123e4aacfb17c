"""What a backend declares about itself with `--expect`: its profile and its known failures."""
