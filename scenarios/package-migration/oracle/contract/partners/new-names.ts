import * as fares from "@ferry/fares";
import * as sdk from "@ferry/sdk";

const request: fares.FareRequest & sdk.FareRequest = { route: "island", passengers: 2 };
export const count: number = request.passengers;
export const prices: fares.Fare[] = [fares.quoteFare(request), sdk.quoteFare({ route: "harbour", passengers: 1, bicycles: 1 })];

// @ts-expect-error The new type has lost the old member.
export const mixed: fares.FareRequest = { route: "island", passengers: 2, pax: 2 };
