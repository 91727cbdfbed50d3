/** A line of at most `width` characters for a parcel. */
export function label(name, options = {}) {
  if (typeof options === "number") throw new TypeError("Write label(name, { width }).");
  const { width = 20, upper = false } = options;
  const text = upper ? name.toUpperCase() : name;
  return text.length > width ? `${text.slice(0, width - 1)}~` : text;
}
