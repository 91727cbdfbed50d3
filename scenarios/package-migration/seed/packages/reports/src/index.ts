import { calcFare, type FareOpts } from "@ferry/fares";

/** A row of the tills' log. */
export type Sale = Required<FareOpts>;

const COLUMNS = ["route", "pax", "bicycles"] as const;

/** The accountants' software finds its columns by their headings. */
export function salesCsv(sales: Sale[]): string {
  const rows = sales.map((sale) => [...COLUMNS.map((column) => sale[column]), calcFare(sale).cents]);
  return [[...COLUMNS, "cents"], ...rows].map((row) => `${row.join(",")}\n`).join("");
}
