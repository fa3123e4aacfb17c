"""What each kind of operation does to an enclosure, whichever library it was called through."""
