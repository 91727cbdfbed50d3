"""The campaign and the workspace that `pinbench run` makes from its flags."""
