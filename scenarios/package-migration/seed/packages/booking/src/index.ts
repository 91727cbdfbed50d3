import { calcFare, type FareOpts, type Route } from "@ferry/fares";

export interface Order {
  route: Route;
  names: string[];
  bicycles: number;
  isReturn: boolean;
}

export function totalCents(order: Order): number {
  const crossing: FareOpts = { route: order.route, pax: order.names.length, bicycles: order.bicycles };
  return calcFare(crossing).cents * (order.isReturn ? 2 : 1);
}
