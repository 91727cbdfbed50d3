npm:
  tsx: "4.23.16"
