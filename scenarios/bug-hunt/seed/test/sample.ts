import { type OrderRequest, Shop } from "../src/index.ts";

export const SAM = "sam@example.com";
export const MORNING = "2025-02-03T10:00:00Z";

export function sampleShop(): Shop {
  const shop = new Shop();
  shop.addProduct({ sku: "TEA-1", name: "Assam", price: 650, grams: 120, food: true });
  shop.addProduct({ sku: "JAM-1", name: "Quince jam", price: 400, grams: 450, food: true });
  shop.addProduct({ sku: "POT-1", name: "Teapot", price: 2500, grams: 900, reorderLevel: 5 });
  shop.receiveStock({ sku: "TEA-1", lot: "A", quantity: 80, bestBefore: "2026-06-30" });
  shop.receiveStock({ sku: "JAM-1", lot: "A", quantity: 30, bestBefore: "2025-09-30" });
  shop.receiveStock({ sku: "POT-1", lot: "A", quantity: 6 });
  shop.registerCustomer({ email: SAM, name: "Sam", zone: "home" });
  return shop;
}

export function basket(units: Record<string, number>, rest: Partial<OrderRequest> = {}) {
  const items = Object.entries(units).map(([sku, quantity]) => ({ sku, quantity }));
  return { email: SAM, at: MORNING, items, ...rest };
}
