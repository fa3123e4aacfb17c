"""Where a case's tensors lie while a kernel runs: between guards, amid poison."""
