import { quoteFare, type FareRequest } from "@ferry/fares";

/** A row of the tills' log. */
export type Sale = Required<FareRequest>;

const COLUMNS = ["route", "passengers", "bicycles"] as const;

/** The accountants' software finds its columns by their headings. */
export function salesCsv(sales: Sale[]): string {
  const rows = sales.map((sale) => [...COLUMNS.map((column) => sale[column]), quoteFare(sale).cents]);
  return [[...COLUMNS, "cents"], ...rows].map((row) => `${row.join(",")}\n`).join("");
}
