export type Route = "harbour" | "island";

export interface FareRequest {
  route: Route;
  passengers: number;
  bicycles?: number;
}

export interface Fare {
  cents: number;
  isGroup: boolean;
}

const SEAT_CENTS: Record<Route, number> = { harbour: 350, island: 1200 };
const BICYCLE_CENTS = 200;
const GROUP_SIZE = 8;

/** The price of one crossing. A group pays a tenth less for its seats. */
export function quoteFare({ route, passengers, bicycles = 0 }: FareRequest): Fare {
  if (!Number.isInteger(passengers) || passengers < 1) throw new RangeError("at least one must travel");
  const isGroup = passengers >= GROUP_SIZE;
  const seats = (SEAT_CENTS[route] * passengers * (isGroup ? 9 : 10)) / 10;
  return { cents: seats + bicycles * BICYCLE_CENTS, isGroup };
}

/** The price of a month's crossings for one. */
export function calcPass({ route }: { route: Route }): Fare {
  return { cents: SEAT_CENTS[route] * 20, isGroup: false };
}
