import assert from "node:assert/strict";
import { test } from "node:test";
import { heading, label, shelfTag, slip } from "/workspace/src/index.js";

const long = "a box of very small screws";

test("options are named", () => assert.equal(label(long, { upper: true, width: 6 }), "A BOX~"));
test("each option has its default", () => {
  assert.equal(label(long), "a box of very small~");
  assert.equal(label(long, { upper: true }), "A BOX OF VERY SMALL~");
});
test("the old form is refused", () => assert.throws(() => label(long, 6), TypeError));
test("a slip is as before", () => {
  assert.equal(slip({ customer: "the corner shop", items: [long] }), "THE CORNER ~\na box of very small~");
});
test("a shelf's tag is as before", () => assert.equal(shelfTag("washers"), "WASHE~"));
test("a heading is as before", () => {
  assert.deepEqual([heading(long, 4), heading(long)], ["A B~", "A BOX OF VERY SMALL~"]);
});
