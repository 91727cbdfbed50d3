export interface Sailing {
  departs: string;
  seats: number;
  pax: number;
}

export function seatsLeft({ seats, pax }: Sailing): number {
  return seats - pax;
}

/** Which band of the printed timetable a sailing is in. */
export function calcFareBand({ departs }: Sailing): "peak" | "quiet" {
  return departs < "09:30" ? "peak" : "quiet";
}
