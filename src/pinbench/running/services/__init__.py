"""The programs and files that stand around a scenario's project."""
