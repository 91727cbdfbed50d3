import { quoteFare, type FareRequest, type Route } from "@ferry/fares";

export interface Order {
  route: Route;
  names: string[];
  bicycles: number;
  isReturn: boolean;
}

export function totalCents(order: Order): number {
  const crossing: FareRequest = { route: order.route, passengers: order.names.length, bicycles: order.bicycles };
  return quoteFare(crossing).cents * (order.isReturn ? 2 : 1);
}
