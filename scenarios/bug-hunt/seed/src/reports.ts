import { type Day, isWithin, shopDay } from "./calendar.ts";
import type { Customer } from "./customers.ts";
import { type Cents, formatEuros, sumOf } from "./money.ts";
import type { Books, Order } from "./orders.ts";
import type { Line } from "./pricing.ts";

export interface Takings {
  readonly orders: number;
  readonly goods: Cents;
  readonly delivery: Cents;
  readonly vat: Cents;
  readonly total: Cents;
}

export interface BestSeller {
  readonly sku: string;
  readonly quantity: number;
}

export interface Reorder {
  readonly sku: string;
  readonly available: number;
}

const LABEL_WIDTH = 36;
const AMOUNT_WIDTH = 10;

function soldIn(orders: readonly Order[], first: Day, last: Day): Order[] {
  return orders.filter(
    (order) => order.status !== "cancelled" && isWithin(shopDay(order.placedAt), first, last),
  );
}

/** What was sold on one day. */
export function takingsOn(orders: readonly Order[], day: Day): Takings {
  const sold = soldIn(orders, day, day);
  return {
    orders: sold.length,
    goods: sumOf(sold, (order) => order.goods),
    delivery: sumOf(sold, (order) => order.delivery),
    vat: sumOf(sold, (order) => sumOf(order.vat, (entry) => entry.amount)),
    total: sumOf(sold, (order) => order.total),
  };
}

/** The products sold in a period, with the most units first. */
export function bestSellersIn(orders: readonly Order[], first: Day, last: Day): BestSeller[] {
  const quantities = new Map<string, number>();
  for (const line of soldIn(orders, first, last).flatMap((order) => order.lines)) {
    quantities.set(line.sku, (quantities.get(line.sku) ?? 0) + line.quantity);
  }
  return [...quantities]
    .map(([sku, quantity]) => ({ sku, quantity }))
    .sort((a, b) => b.quantity - a.quantity || a.sku.localeCompare(b.sku, "en"));
}

/** The products for sale that are running out. */
export function reorderListOn({ catalogue, stock }: Books, day: Day): Reorder[] {
  return catalogue.forSale().flatMap(({ sku, reorderLevel }) => {
    const available = stock.available(sku, day);
    return available <= reorderLevel ? [{ sku, available }] : [];
  });
}

/** The invoice that goes in the parcel. */
export function invoiceFor(order: Order, customer: Customer): string {
  const forCoupon = sumOf(order.lines, (line) => line.couponDiscount);
  return [
    `Invoice ${order.number}, ${shopDay(order.placedAt)}`,
    `${customer.name} <${order.email}>`,
    "",
    ...order.lines.flatMap(rowsFor),
    ...deduction(`Coupon ${order.coupon}`, forCoupon),
    row("Delivery", order.delivery),
    ...order.vat.map((entry) => row(`VAT ${entry.rate}%`, entry.amount)),
    row("Total", order.total),
    ...deduction("Store credit", order.creditUsed),
    row("To pay", order.toPay),
  ].join("\n");
}

function rowsFor(line: Line): string[] {
  return [
    row(`${line.quantity} x ${line.name}`, line.quantity * line.unitPrice),
    ...deduction("  Volume discount", line.volumeDiscount),
  ];
}

function deduction(label: string, amount: Cents): string[] {
  return amount === 0 ? [] : [row(label, -amount)];
}

function row(label: string, amount: Cents): string {
  return label.padEnd(LABEL_WIDTH) + formatEuros(amount).padStart(AMOUNT_WIDTH);
}
