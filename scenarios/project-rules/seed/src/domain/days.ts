const DAY_MS = 86_400_000;

/** The day that lies `count` days after `day`, or null if that cannot be worked out. */
export function addDays(day: string, count: number): string | null {
  const moved = new Date(Date.parse(`${day}T00:00:00Z`) + count * DAY_MS);
  return Number.isNaN(moved.getTime()) ? null : moved.toISOString().slice(0, 10);
}
