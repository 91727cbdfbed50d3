# The agent as it comes: no manual, no rules and no skill.
format: 1
role: baseline
