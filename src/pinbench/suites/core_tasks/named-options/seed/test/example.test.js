import assert from "node:assert/strict";
import { test } from "node:test";
import { label } from "../src/index.js";

test("a long name is cut", () => assert.equal(label("screwdriver", { width: 5 }), "scre~"));
