export function split(cents, weights) {
  const valid = [cents, ...weights].every(Number.isSafeInteger) && weights.every((w) => w >= 0);
  if (!valid || !weights.some(Boolean)) throw new RangeError("See CONTRACT.md.");
  const whole = BigInt(Math.abs(cents));
  const total = weights.reduce((sum, weight) => sum + BigInt(weight), 0n);
  const shares = weights.map(BigInt).map((w) => ({ size: (whole * w) / total, lost: (whole * w) % total }));
  const left = shares.reduce((rest, share) => rest - share.size, whole);
  const losers = shares.toSorted((a, b) => Number(b.lost - a.lost));
  for (const share of losers.slice(0, Number(left))) share.size += 1n;
  return shares.map(({ size }) => Number(cents < 0 ? -size : size));
}
