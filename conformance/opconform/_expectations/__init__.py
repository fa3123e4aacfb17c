"""The file that `--expect` names: reading it, applying it to a run, and drafting one."""
