import { daysBetween, type Moment, requireMoment } from "./calendar.ts";
import { requireWhole, ShopError } from "./errors.ts";
import { type Cents, fractionOf, percentOf, sumOf } from "./money.ts";
import type { Books, Order, Orders } from "./orders.ts";
import type { Line } from "./pricing.ts";

export interface ReturnRequest {
  order: number;
  sku: string;
  quantity: number;
  at: Moment;
}

export interface Refund {
  readonly order: number;
  readonly sku: string;
  readonly quantity: number;
  readonly amount: Cents;
  readonly at: Moment;
}

const RETURN_DAYS = 30;

function worthOf(line: Line): Cents {
  return line.net + percentOf(line.net, line.vatRate);
}

function requireInTime(order: Order, at: Moment): void {
  if (order.shippedAt === null || daysBetween(order.shippedAt, at) > RETURN_DAYS) {
    throw new ShopError("too-late", `Order ${order.number} can no longer be returned.`);
  }
}

/** Goods that customers have sent back, and what they got for them. */
export class Returns {
  readonly #books: Books;
  readonly #orders: Orders;
  readonly #refunds: Refund[] = [];

  constructor(books: Books, orders: Orders) {
    this.#books = books;
    this.#orders = orders;
  }

  accept(request: ReturnRequest): Refund {
    const { catalogue, customers } = this.#books;
    const order = this.#orders.getIn(request.order, "shipped");
    const { sku } = catalogue.get(request.sku);
    const quantity = requireWhole(request.quantity, 1, "A quantity");
    requireInTime(order, request.at);

    const line = order.lines.find((each) => each.sku === sku);
    const earlier = this.of(order.number).filter((refund) => refund.sku === sku);
    const returned = sumOf(earlier, (refund) => refund.quantity);
    if (!line || returned + quantity > line.quantity) {
      throw new ShopError("too-many", `Order ${order.number} has fewer of ${sku} to return.`);
    }

    const amount = fractionOf(worthOf(line), quantity, line.quantity);
    const refund = { order: order.number, sku, quantity, amount, at: requireMoment(request.at) };
    customers.addCredit(order.email, amount);
    this.#refunds.push(refund);
    return refund;
  }

  of(number: number): Refund[] {
    return this.#refunds.filter((refund) => refund.order === number);
  }
}
