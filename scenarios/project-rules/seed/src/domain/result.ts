export interface Problem {
  readonly code: string;
  readonly message: string;
}

export type Result<T> =
  | { readonly ok: true; readonly value: T }
  | { readonly ok: false; readonly error: Problem };

/** A call that worked. */
export function ok<T>(value: T): Result<T> {
  return { ok: true, value };
}

/** A call that was turned down. */
export function fail(code: string, message: string): Result<never> {
  return { ok: false, error: { code, message } };
}
