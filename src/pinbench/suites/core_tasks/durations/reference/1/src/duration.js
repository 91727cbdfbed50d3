const UNITS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const DURATION = new RegExp(`^ *${Object.keys(UNITS).map((unit) => `(?:(\\d+)${unit} *)?`).join("")}$`);

export function parseDuration(text) {
  if (typeof text !== "string") throw new TypeError("A duration is a string.");
  const parts = DURATION.exec(text)?.slice(1);
  if (!parts?.some(Boolean)) throw new SyntaxError(`Not a duration: ${text}`);
  return Object.values(UNITS).reduce((sum, size, i) => sum + size * Number(parts[i] ?? 0), 0);
}
