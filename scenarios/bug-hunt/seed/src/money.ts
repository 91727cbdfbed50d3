export type Cents = number;

/** The sum of a number taken from each item. */
export function sumOf<T>(items: readonly T[], pick: (item: T) => number): number {
  return items.reduce((total, item) => total + pick(item), 0);
}

/** `part` out of `whole` of an amount, to the nearest cent. */
export function fractionOf(amount: Cents, part: number, whole: number): Cents {
  return whole === 0 ? 0 : Math.round((amount * part) / whole);
}

/** A percentage of an amount, to the nearest cent. */
export function percentOf(amount: Cents, percent: number): Cents {
  return fractionOf(amount, percent, 100);
}

/** An amount in parts that are in proportion to the weights. */
export function split(amount: Cents, weights: readonly number[]): Cents[] {
  const whole = sumOf(weights, (weight) => weight);
  return weights.map((weight) => fractionOf(amount, weight, whole));
}

/** An amount as it is printed, such as 1,204.50. */
export function formatEuros(amount: Cents): string {
  const sign = amount < 0 ? "-" : "";
  const size = Math.abs(amount);
  const euros = Math.floor(size / 100).toLocaleString("en-US");
  const cents = String(size % 100).padStart(2, "0");
  return `${sign}${euros}.${cents}`;
}
