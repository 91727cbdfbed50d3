export { quoteFare, calcPass } from "@ferry/fares";
export type { Fare, FareRequest, Route } from "@ferry/fares";

export function formatCents(cents: number): string {
  return `EUR ${(cents / 100).toFixed(2)}`;
}
