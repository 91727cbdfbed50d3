import assert from "node:assert/strict";
import { test } from "node:test";
import { split } from "../src/split.js";

test("no cent is lost", () => assert.deepEqual(split(100, [1, 1, 1]), [34, 33, 33]));
