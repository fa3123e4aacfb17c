"""Where results go: the terminal and the results file."""
