"""`pinbench export`: results in the forms that other tools take."""
