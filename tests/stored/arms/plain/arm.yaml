format: 1
role: baseline
