"""A team's own operators: declarations in their files, and TTK golden plug-ins."""
