import { checkOffered, isOffered, priceOf, readRates, type Rates } from "./pricing.ts";
import { refundOf } from "./refund.ts";
import { firstFit } from "./schedule.ts";
import { MINUTE, readPeriod, readTime, writePeriod, type Period, type Span } from "./time.ts";

export type { Period };

export interface NewItem extends Rates {
  id: string;
  name: string;
  cleaningMinutes?: number;
}

export interface Enquiry extends Period {
  itemId: string;
}

export interface Booking extends Enquiry {
  id: string;
  customer: string;
  price: number;
}

interface Item {
  name: string;
  rates: Rates;
  cleaningMinutes: number;
}

interface Rental extends Span {
  id: string;
  itemId: string;
  customer: string;
  price: number;
  /** The item's rates when it was booked, which an extension keeps. */
  rates: Rates;
}

function bookingOf(rental: Rental): Booking {
  const { id, itemId, customer, price } = rental;
  return { id, itemId, customer, ...writePeriod(rental), price };
}

/** Items and their bookings. A method that refuses throws, and leaves the desk as it was. */
class Desk {
  readonly #items = new Map<string, Item>();
  readonly #rentals = new Map<string, Rental>();
  #issued = 0;
  #keptFromCancelled = 0;

  addItem(item: NewItem): void {
    const { id, name, cleaningMinutes = 0 } = item;
    if (this.#items.has(id)) throw new Error(`There is already an item ${id}.`);
    if (!Number.isSafeInteger(cleaningMinutes) || cleaningMinutes < 0) {
      throw new Error(`The cleaning time ${cleaningMinutes} is not a whole number of minutes.`);
    }
    this.#items.set(id, { name, rates: readRates(item), cleaningMinutes });
  }

  setDayRate(itemId: string, dayRate: number): void {
    const item = this.#item(itemId);
    item.rates = readRates({ ...item.rates, dayRate });
  }

  quote(enquiry: Enquiry): number {
    return priceOf(this.#item(enquiry.itemId).rates, readPeriod(enquiry));
  }

  book(request: Enquiry & { customer: string }): Booking {
    const { itemId, customer } = request;
    const { rates } = this.#item(itemId);
    const span = readPeriod(request);
    const price = priceOf(rates, span);
    if (!this.#isFree(itemId, span)) throw new Error(`The item ${itemId} is taken then.`);
    const rental = { id: `B${++this.#issued}`, itemId, customer, ...span, price, rates };
    this.#rentals.set(rental.id, rental);
    return bookingOf(rental);
  }

  extend(bookingId: string, end: string): Booking {
    const rental = this.#rental(bookingId);
    const span = { start: rental.start, end: readTime(end) };
    if (span.end <= rental.end) throw new Error(`Booking ${bookingId} already lasts until ${end}.`);
    const price = priceOf(rental.rates, span);
    if (!this.#isFree(rental.itemId, { start: span.end - 1, end: span.end }, rental)) {
      throw new Error(`The item ${rental.itemId} is taken then.`);
    }
    return bookingOf(Object.assign(rental, span, { price }));
  }

  cancel(bookingId: string, at: string): number {
    const { price, start } = this.#rental(bookingId);
    const refund = refundOf(price, start - readTime(at));
    this.#rentals.delete(bookingId);
    this.#keptFromCancelled += price - refund;
    return refund;
  }

  takings(): number {
    const rentals = [...this.#rentals.values()];
    return rentals.reduce((sum, { price }) => sum + price, this.#keptFromCancelled);
  }

  listBookings(itemId: string): Booking[] {
    this.#item(itemId);
    return this.#rentalsOf(itemId).map(bookingOf);
  }

  availableItems(period: Period): string[] {
    const span = readPeriod(period);
    return [...this.#items]
      .filter(([id, { rates }]) => isOffered(rates, span) && this.#isFree(id, span))
      .map(([id]) => id);
  }

  nextFree(enquiry: Enquiry): Period {
    const span = readPeriod(enquiry);
    checkOffered(this.#item(enquiry.itemId).rates, span);
    return writePeriod(this.#firstFit(enquiry.itemId, span));
  }

  #item(id: string): Item {
    const item = this.#items.get(id);
    if (!item) throw new Error(`There is no item ${id}.`);
    return item;
  }

  #rental(id: string): Rental {
    const rental = this.#rentals.get(id);
    if (!rental) throw new Error(`There is no booking ${id}.`);
    return rental;
  }

  #rentalsOf(itemId: string): Rental[] {
    const rentals = [...this.#rentals.values()].filter((rental) => rental.itemId === itemId);
    return rentals.sort((a, b) => a.start - b.start);
  }

  #isFree(itemId: string, span: Span, ignored?: Rental): boolean {
    return this.#firstFit(itemId, span, ignored).start === span.start;
  }

  #firstFit(itemId: string, span: Span, ignored?: Rental): Span {
    const taken = this.#rentalsOf(itemId).filter((rental) => rental !== ignored);
    return firstFit(span, taken, this.#item(itemId).cleaningMinutes * MINUTE);
  }
}

export type { Desk };

/** A new, empty desk. */
export function createDesk(): Desk {
  return new Desk();
}
