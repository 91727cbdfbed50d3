import { type Day, type Moment, requireDay, shopDay } from "./calendar.ts";
import { Catalogue, type Product, type ProductDraft } from "./catalogue.ts";
import { type Coupon, type CouponDraft, Coupons } from "./coupons.ts";
import { type Customer, type CustomerDraft, Customers, type Zone } from "./customers.ts";
import type { Cents } from "./money.ts";
import { type Books, type Order, type OrderRequest, Orders } from "./orders.ts";
import type { Quote } from "./pricing.ts";
import * as reports from "./reports.ts";
import { type Refund, type ReturnRequest, Returns } from "./returns.ts";
import { type Lot, type LotDraft, Stock } from "./stock.ts";

/** The one way in, for the website and the warehouse. */
export class Shop {
  readonly #books: Books = {
    catalogue: new Catalogue(),
    customers: new Customers(),
    coupons: new Coupons(),
    stock: new Stock(),
  };
  readonly #orders = new Orders(this.#books);
  readonly #returns = new Returns(this.#books, this.#orders);

  addProduct(draft: ProductDraft): Product {
    return this.#books.catalogue.add(draft);
  }

  product(sku: string): Product {
    return this.#books.catalogue.get(sku);
  }

  findProducts(words: string): Product[] {
    return this.#books.catalogue.search(words);
  }

  setPrice(sku: string, price: Cents): Product {
    return this.#books.catalogue.setPrice(sku, price);
  }

  putOnClearance(sku: string, price: Cents): Product {
    return this.#books.catalogue.putOnClearance(sku, price);
  }

  withdrawProduct(sku: string): Product {
    return this.#books.catalogue.withdraw(sku);
  }

  receiveStock(draft: LotDraft): Lot {
    return this.#books.stock.receive({ ...draft, sku: this.product(draft.sku).sku });
  }

  /** A product's lots, empty ones too, with the first to expire first. */
  lots(sku: string): Lot[] {
    return this.#books.stock.lots(this.product(sku).sku);
  }

  available(sku: string, at: Moment): number {
    return this.#books.stock.available(this.product(sku).sku, shopDay(at));
  }

  writeOffExpired(at: Moment): Lot[] {
    return this.#books.stock.writeOff(shopDay(at));
  }

  registerCustomer(draft: CustomerDraft): Customer {
    return this.#books.customers.register(draft);
  }

  customer(email: string): Customer {
    return this.#books.customers.get(email);
  }

  moveCustomer(email: string, zone: Zone): Customer {
    return this.#books.customers.move(email, zone);
  }

  grantCredit(email: string, amount: Cents): Customer {
    return this.#books.customers.addCredit(email, amount);
  }

  addCoupon(draft: CouponDraft): Coupon {
    return this.#books.coupons.add(draft);
  }

  couponUses(code: string): number {
    return this.#books.coupons.uses(code);
  }

  /** What an order would cost. It looks at no stock and changes nothing. */
  quote(request: OrderRequest): Quote {
    return this.#orders.quote(request);
  }

  placeOrder(request: OrderRequest): Order {
    return this.#orders.place(request);
  }

  order(number: number): Order {
    return this.#orders.get(number);
  }

  /** A customer's orders, oldest first. */
  ordersOf(email: string): Order[] {
    return this.#orders.of(email);
  }

  shipOrder(number: number, at: Moment): Order {
    return this.#orders.ship(number, at);
  }

  cancelOrder(number: number): Order {
    return this.#orders.cancel(number);
  }

  returnGoods(request: ReturnRequest): Refund {
    return this.#returns.accept(request);
  }

  refundsOf(number: number): Refund[] {
    return this.#returns.of(this.order(number).number);
  }

  invoice(number: number): string {
    const order = this.order(number);
    return reports.invoiceFor(order, this.customer(order.email));
  }

  takings(day: Day): reports.Takings {
    return reports.takingsOn(this.#orders.all(), requireDay(day));
  }

  bestSellers(first: Day, last: Day): reports.BestSeller[] {
    return reports.bestSellersIn(this.#orders.all(), requireDay(first), requireDay(last));
  }

  reorderList(at: Moment): reports.Reorder[] {
    return reports.reorderListOn(this.#books, shopDay(at));
  }
}
