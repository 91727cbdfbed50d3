controls: guided
format: 1
role: control
