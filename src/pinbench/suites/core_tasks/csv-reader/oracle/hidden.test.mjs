import assert from "node:assert/strict";
import { test } from "node:test";
import { parseCsv } from "/workspace/src/csv.js";

const files = {
  "empty text": ["", []],
  "both line ends": ["a,b\r\nc,d\ne", [["a", "b"], ["c", "d"], ["e"]]],
  "an empty line": ["a\n\nb\n", [["a"], [""], ["b"]]],
  "empty fields": [",a,", [["", "a", ""]]],
  "spaces": [' a , "b"', [[" a ", ' "b"']]],
  "line ends in quotes": ['"a\r\nb",c\r\n', [["a\r\nb", "c"]]],
  "doubled quotes": ['"""a""",""', [['"a"', ""]]],
  "a lone quoted field that is empty": ['""', [[""]]],
  "a quote in a plain field": ['5" nail,x', [['5" nail', "x"]]],
  "a byte-order mark": ['\uFEFF"a",\uFEFFb', [["a", "\uFEFFb"]]],
};
for (const [name, [text, rows]] of Object.entries(files)) {
  test(`reads ${name}`, () => assert.deepEqual(parseCsv(text), rows));
}
test("refuses an open quote", () => assert.throws(() => parseCsv('a,"b\nc'), SyntaxError));
test("refuses text after a quote", () => assert.throws(() => parseCsv('"a"b,c'), SyntaxError));
