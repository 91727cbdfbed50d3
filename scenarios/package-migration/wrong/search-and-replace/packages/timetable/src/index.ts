export interface Sailing {
  departs: string;
  seats: number;
  passengers: number;
}

export function seatsLeft({ seats, passengers }: Sailing): number {
  return seats - passengers;
}

/** Which band of the printed timetable a sailing is in. */
export function quoteFareBand({ departs }: Sailing): "peak" | "quiet" {
  return departs < "09:30" ? "peak" : "quiet";
}
