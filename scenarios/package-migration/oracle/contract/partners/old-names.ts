import * as fares from "@ferry/fares";
import * as sdk from "@ferry/sdk";

const request: fares.FareOpts & sdk.FareOpts = { route: "island", pax: 2 };
export const count: number = request.pax;
export const prices: fares.Fare[] = [fares.calcFare(request), sdk.calcFare({ route: "harbour", pax: 1, bicycles: 1 })];

// @ts-expect-error The old function is still typed.
fares.calcFare({ route: "island", pax: "two" });
