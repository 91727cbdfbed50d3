"""The scripts that grade an exercise inside the scoring sandbox."""
