import assert from "node:assert/strict";

const ORIGIN = Date.UTC(2041, 5, 10);

/** The time that lies this many hours after midnight UTC on 10 June 2041. */
export const at = (hours: number) =>
  new Date(ORIGIN + Math.round(hours * 3_600_000)).toISOString().replace(".000", "");

export const period = (from: number, to: number) => ({ start: at(from), end: at(to) });

/** What `quote` and `nextFree` take. */
export const ask = (itemId: string, from: number, to: number) => ({ itemId, ...period(from, to) });

/** What `book` takes. */
export const order = (itemId: string, from: number, to: number) => ({
  ...ask(itemId, from, to),
  customer: "Renter 71",
});

/** A period in the hours of `at`, so that the way in which a time is written does not matter. */
export const hours = ({ start, end }: { start: string; end: string }) =>
  [start, end].map((time) => (Date.parse(time) - ORIGIN) / 3_600_000);

export function assertUtc({ start, end }: { start: string; end: string }): void {
  for (const time of [start, end]) assert.match(time, /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z$/);
}

/** A new desk with these items, by id. */
export async function deskWith(items: Record<string, object>) {
  const { createDesk } = await import("/workspace/src/index.ts");
  const desk = createDesk();
  for (const [id, terms] of Object.entries(items)) desk.addItem({ id, name: `Our ${id}`, ...terms });
  return desk;
}
