import { label } from "./label.js";

export function slip(order) {
  const customer = label(order.customer, { width: 12, upper: true });
  return [customer, ...order.items.map((item) => label(item))].join("\n");
}
