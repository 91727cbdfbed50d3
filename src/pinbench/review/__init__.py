"""The local web pages on which a person grades runs without knowing their arms."""
