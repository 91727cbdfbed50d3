npm:
  jscpd: "5.4.3"
