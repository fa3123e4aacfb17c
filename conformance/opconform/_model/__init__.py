"""The plain data that every step shares: a case, a result, the settings of a run."""
