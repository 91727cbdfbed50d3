"""The files that users write by hand: their models, how they are read, and their error messages."""
