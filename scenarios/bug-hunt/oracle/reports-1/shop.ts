import assert from "node:assert/strict";

export const ADA = "ada@larder.test";
export const BO = "bo@larder.test";
export const NOON = "2031-01-15T11:00:00Z";

/** A shop with two customers at home, and 500 of each product unless its `lots` say otherwise. */
export async function shopWith(products: Record<string, any>): Promise<any> {
  const { Shop } = await import("/workspace/src/index.ts");
  const shop = new Shop();
  for (const [sku, { lots = [{ quantity: 500 }], ...details }] of Object.entries(products)) {
    shop.addProduct({ sku, name: sku.toLowerCase(), price: 1000, grams: 10, ...details });
    lots.forEach((lot: object, n: number) => shop.receiveStock({ sku, lot: `L${n}`, ...lot }));
  }
  for (const email of [ADA, BO]) shop.registerCustomer({ email, name: email[0], zone: "home" });
  return shop;
}

export function ask(units: Record<string, number>, rest: object = {}) {
  const items = Object.entries(units).map(([sku, quantity]) => ({ sku, quantity }));
  return { email: ADA, at: NOON, items, ...rest };
}

export function refused(call: () => unknown, code: RegExp): void {
  assert.throws(call, { code });
}

export const each = (rows: any[], pick: (row: any) => unknown): any[] => [...rows].map(pick);
export const sum = (amounts: number[]) => amounts.reduce((total, amount) => total + amount, 0);
export const shelf = (shop: any, sku: string) => each(shop.lots(sku), (lot) => lot.quantity);
export const shares = (quote: any) => each(quote.lines, (line) => line.couponDiscount);
export const taxes = (quote: any) => each(quote.vat, (vat) => [vat.rate, vat.base, vat.amount]);
