"""From files to records of text, however they were saved."""
