import assert from "node:assert/strict";
import { test } from "node:test";
import { parseCsv } from "../src/csv.js";

test("a quoted comma", () => assert.deepEqual(parseCsv('a,"b,c"\n'), [["a", "b,c"]]));
