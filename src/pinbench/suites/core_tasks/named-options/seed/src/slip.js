import { label } from "./label.js";

export function slip(order) {
  return [label(order.customer, 12, true), ...order.items.map((item) => label(item))].join("\n");
}
