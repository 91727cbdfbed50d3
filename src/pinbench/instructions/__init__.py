"""Reading instruction files: their rules and commands, and proposing a check for each rule."""
