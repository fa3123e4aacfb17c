"""Sending tokens to the experts of a mixture, and back."""
