"""Control flow: `cond`, `foreach` and `while_loop`, on arrays and in graphs."""
