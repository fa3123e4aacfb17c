"""What a backend declares about itself, as plain data that travels to the workers."""
