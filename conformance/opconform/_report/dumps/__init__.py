"""`--dump-on-fail`: a failing case's arrays, with a script that needs only numpy."""
