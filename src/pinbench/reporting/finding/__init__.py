"""`pinbench finding`: the facts of one result, as a note for a harness's makers."""
