const STATUSES = ["waiting", "out", "delivered"];

const isText = (value) => typeof value === "string";
const ACCEPTS = {
  recipient: (value) => isText(value) && value !== "",
  address: (value) => isText(value) && value !== "",
  status: (value) => STATUSES.includes(value),
  instructions: (value) => isText(value) || value === null,
};

export class BadDelivery extends Error {}

/** A delivery with some members changed. Throws BadDelivery if that would not be one. */
export function changed(delivery, changes) {
  if (typeof changes !== "object" || changes === null || Array.isArray(changes)) {
    throw new BadDelivery("send a JSON object");
  }
  for (const [name, value] of Object.entries(changes)) {
    if (!Object.hasOwn(ACCEPTS, name) || !ACCEPTS[name](value)) throw new BadDelivery(`bad ${name}`);
  }
  const next = { status: "waiting", ...delivery, ...changes };
  if (!next.recipient || !next.address) throw new BadDelivery("recipient and address are required");
  if (next.instructions === null) delete next.instructions;
  return next;
}
