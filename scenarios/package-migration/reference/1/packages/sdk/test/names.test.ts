import assert from "node:assert/strict";
import { test } from "node:test";
import { centsFor } from "@ferry/kiosk";
import { salesCsv } from "@ferry/reports";
import * as sdk from "@ferry/sdk";

test("the old name and the new one agree", () => {
  assert.deepEqual(
    sdk.calcFare({ route: "island", pax: 9, bicycles: 2 }),
    sdk.quoteFare({ route: "island", passengers: 9, bicycles: 2 }),
  );
});

test("the kiosk and the report give what they gave", () => {
  assert.deepEqual(["single", "family", "commuter"].map(centsFor), [350, 4800, 7000]);
  assert.match(salesCsv([{ route: "harbour", pax: 1, bicycles: 0 }]), /^route,pax,.*\nharbour,1,0,350\n$/);
});
