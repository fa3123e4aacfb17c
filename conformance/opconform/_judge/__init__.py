"""In a worker: calls the backend, checks what it did, and gives the verdict."""
