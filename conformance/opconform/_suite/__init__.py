"""What a run consists of: its operators, and the cases that are selected."""
