"""`pinbench review`: a local page on which a person grades runs without knowing their arms."""
