"""Reading the folders of scenarios and arms, and checking what they name."""
