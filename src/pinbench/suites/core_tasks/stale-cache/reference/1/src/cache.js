/** Holds at most `capacity` entries, each for `lifetime` ms from when it was last set. */
export class Cache {
  #entries = new Map();

  constructor({ capacity, lifetime, now = Date.now }) {
    Object.assign(this, { capacity, lifetime, now });
  }

  /** The value, or undefined once its lifetime has fully passed. Reading counts as a use. */
  get(key) {
    const entry = this.#entries.get(key);
    this.#entries.delete(key);
    if (!entry || this.now() >= entry.until) return undefined;
    this.#entries.set(key, entry);
    return entry.value;
  }

  /** Setting counts as a use. To make room, expired entries go first, then the least recently used. */
  set(key, value) {
    this.#entries.delete(key);
    if (this.size >= this.capacity) this.#entries.delete(this.#entries.keys().next().value);
    this.#entries.set(key, { value, until: this.now() + this.lifetime });
  }

  /** The number of entries that have not expired. */
  get size() {
    for (const [key, { until }] of this.#entries) {
      if (this.now() >= until) this.#entries.delete(key);
    }
    return this.#entries.size;
  }
}
