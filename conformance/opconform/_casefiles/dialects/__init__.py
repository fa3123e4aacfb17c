"""From a row's values to a case, in each dialect."""
