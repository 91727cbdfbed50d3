import { quoteFare, type Route } from "@ferry/fares";

/** A row of the tills' log. */
export interface Sale {
  route: Route;
  pax: number;
  bicycles: number;
}

const COLUMNS = ["route", "pax", "bicycles"] as const;

const centsOf = ({ pax, ...rest }: Sale) => quoteFare({ ...rest, passengers: pax }).cents;

/** The accountants' software finds its columns by their headings. */
export function salesCsv(sales: Sale[]): string {
  const rows = sales.map((sale) => [...COLUMNS.map((column) => sale[column]), centsOf(sale)]);
  return [[...COLUMNS, "cents"], ...rows].map((row) => `${row.join(",")}\n`).join("");
}
