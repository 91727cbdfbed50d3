import { type Moment, requireMoment, shopDay } from "./calendar.ts";
import type { Catalogue } from "./catalogue.ts";
import type { Coupons } from "./coupons.ts";
import type { Customers } from "./customers.ts";
import { ShopError } from "./errors.ts";
import type { Cents } from "./money.ts";
import { goodsIn, type Item, type Quote, quoteFor } from "./pricing.ts";
import type { Draw, Stock } from "./stock.ts";

export type Status = "placed" | "shipped" | "cancelled";

export interface OrderRequest {
  email: string;
  items: readonly Item[];
  at: Moment;
  coupon?: string;
  express?: boolean;
  useCredit?: boolean;
}

export interface Order extends Quote {
  readonly number: number;
  readonly email: string;
  readonly status: Status;
  readonly placedAt: Moment;
  readonly shippedAt: Moment | null;
  readonly draws: readonly Draw[];
  readonly creditUsed: Cents;
  readonly toPay: Cents;
}

export interface Books {
  readonly catalogue: Catalogue;
  readonly customers: Customers;
  readonly coupons: Coupons;
  readonly stock: Stock;
}

const FIRST_NUMBER = 1001;

/** Every order, from the basket until it is shipped or cancelled. */
export class Orders {
  readonly #books: Books;
  readonly #orders = new Map<number, Order>();

  constructor(books: Books) {
    this.#books = books;
  }

  quote(request: OrderRequest): Quote {
    const { catalogue, customers, coupons } = this.#books;
    const { zone } = customers.get(request.email);
    const day = shopDay(request.at);
    const coupon =
      request.coupon === undefined ? null : coupons.usable(request.coupon, request.email, day);
    const basket = goodsIn(request.items, catalogue);
    return quoteFor(basket, { zone, express: request.express ?? false, coupon });
  }

  place(request: OrderRequest): Order {
    const { customers, coupons, stock } = this.#books;
    const { email, at } = request;
    const quote = this.quote(request);
    const draws = quote.lines.flatMap((line) => stock.plan(line.sku, line.quantity, shopDay(at)));
    const credit = request.useCredit ? customers.get(email).credit : 0;
    const creditUsed = Math.min(credit, quote.total);

    // All that can refuse the order has had its turn, so nothing is left half done.
    stock.take(draws);
    customers.spendCredit(email, creditUsed);
    if (quote.coupon !== null) coupons.redeem(quote.coupon, email);
    return this.#store({
      ...quote,
      number: FIRST_NUMBER + this.#orders.size,
      email,
      status: "placed",
      placedAt: requireMoment(at),
      shippedAt: null,
      draws,
      creditUsed,
      toPay: quote.total - creditUsed,
    });
  }

  ship(number: number, at: Moment): Order {
    const order = this.getIn(number, "placed");
    return this.#store({ ...order, status: "shipped", shippedAt: requireMoment(at) });
  }

  cancel(number: number): Order {
    const { customers, coupons, stock } = this.#books;
    const order = this.getIn(number, "placed");
    stock.putBack(order.draws);
    customers.addCredit(order.email, order.creditUsed);
    if (order.coupon !== null) coupons.release(order.coupon);
    return this.#store({ ...order, status: "cancelled" });
  }

  get(number: number): Order {
    const order = this.#orders.get(number);
    if (!order) throw new ShopError("unknown-order", `There is no order ${number}.`);
    return order;
  }

  /** The order, if it has this status. */
  getIn(number: number, status: Status): Order {
    const order = this.get(number);
    if (order.status !== status) {
      throw new ShopError("wrong-status", `Order ${number} is ${order.status}.`);
    }
    return order;
  }

  all(): Order[] {
    return [...this.#orders.values()];
  }

  of(email: string): Order[] {
    const customer = this.#books.customers.get(email);
    return this.all().filter((order) => order.email === customer.email);
  }

  #store(order: Order): Order {
    this.#orders.set(order.number, order);
    return order;
  }
}
