import { setTimeout } from "node:timers/promises";

export async function retry(work, options = {}) {
  const { attempts = 3, delay = 100, longest = Infinity, retryable, sleep = setTimeout, signal } = options;
  for (let attempt = 1; ; attempt++) {
    signal?.throwIfAborted();
    try {
      return await work(attempt);
    } catch (error) {
      signal?.throwIfAborted();
      if (attempt >= attempts || retryable?.(error) === false) throw error;
      const wait = typeof error?.retryAfter === "number" ? error.retryAfter : delay * 2 ** (attempt - 1);
      await sleep(Math.min(wait, longest));
    }
  }
}
