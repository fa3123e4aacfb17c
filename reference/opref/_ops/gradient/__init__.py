"""The gradients of activations."""
