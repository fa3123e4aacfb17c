"""Where results go: the terminal, the results file and the reports."""
