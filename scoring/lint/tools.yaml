npm:
  "@eslint/js": "10.0.1"
  eslint: "10.17.0"
  globals: "17.15.1"
  typescript: "6.0.3"
  typescript-eslint: "8.77.0"
