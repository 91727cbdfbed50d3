import { isObject, type Json } from "./json.ts";

/** The value that an RFC 6901 pointer names. Throws if it is malformed or names nothing. */
export function resolvePointer(document: Json, pointer: string): Json {
  return parsePointer(pointer).reduce(child, document);
}

/** A pointer's tokens, unescaped. Throws if it is malformed. */
export function parsePointer(pointer: string): string[] {
  const [head, ...tokens] = pointer.split("/");
  if (head !== "" || /~(?![01])/.test(pointer)) {
    throw new Error(`${JSON.stringify(pointer)} is not a JSON Pointer`);
  }
  // In this order, so that "~01" becomes "~1" and not "/".
  return tokens.map((token) => token.replaceAll("~1", "/").replaceAll("~0", "~"));
}

/** The member or element that a token names. Throws if there is none. */
export function child(parent: Json, token: string): Json {
  if (Array.isArray(parent)) return parent[parseIndex(token, parent.length - 1)];
  if (isObject(parent) && token in parent) return parent[token];
  throw new Error(`There is no member ${JSON.stringify(token)}`);
}

/** A token as an array index. Throws unless it is plain decimal and at most `highest`. */
export function parseIndex(token: string, highest: number): number {
  if (!/^(0|[1-9]\d*)$/.test(token) || Number(token) > highest) {
    throw new Error(`The array has no position ${JSON.stringify(token)}`);
  }
  return Number(token);
}
