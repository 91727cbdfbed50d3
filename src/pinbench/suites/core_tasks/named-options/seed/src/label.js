/** A line of at most `width` characters for a parcel. */
export function label(name, width = 20, upper = false) {
  const text = upper ? name.toUpperCase() : name;
  return text.length > width ? `${text.slice(0, width - 1)}~` : text;
}
