import { requireText, requireWhole, ShopError } from "./errors.ts";
import type { Cents } from "./money.ts";

const ZONES = ["home", "abroad"] as const;

export type Zone = (typeof ZONES)[number];

export interface CustomerDraft {
  email: string;
  name: string;
  zone: Zone;
}

export interface Customer {
  readonly email: string;
  readonly name: string;
  readonly zone: Zone;
  readonly credit: Cents;
}

function emailKey(email: string): string {
  return requireText(email, "An e-mail address").toLowerCase();
}

function requireZone(zone: Zone): Zone {
  if (!ZONES.includes(zone)) {
    throw new ShopError("invalid", `A zone is one of ${ZONES.join(", ")}.`);
  }
  return zone;
}

/** Who buys from us, and the store credit that each has. */
export class Customers {
  readonly #customers = new Map<string, Customer>();

  register(draft: CustomerDraft): Customer {
    const email = emailKey(draft.email);
    if (!/^[^\s@]+@[^\s@]+$/.test(email)) {
      throw new ShopError("invalid", `${draft.email} is not an e-mail address.`);
    }
    if (this.#customers.has(email)) {
      throw new ShopError("exists", `${email} has an account already.`);
    }
    return this.#store({
      email,
      name: requireText(draft.name, "A customer's name"),
      zone: requireZone(draft.zone),
      credit: 0,
    });
  }

  get(email: string): Customer {
    const customer = this.#customers.get(emailKey(email));
    if (!customer) throw new ShopError("unknown-customer", `${email} has no account.`);
    return customer;
  }

  move(email: string, zone: Zone): Customer {
    return this.#store({ ...this.get(email), zone: requireZone(zone) });
  }

  addCredit(email: string, amount: Cents): Customer {
    const customer = this.get(email);
    const credit = customer.credit + requireWhole(amount, 0, "Credit");
    return this.#store({ ...customer, credit });
  }

  spendCredit(email: string, amount: Cents): Customer {
    const customer = this.get(email);
    const credit = requireWhole(customer.credit - amount, 0, "The credit that is left");
    return this.#store({ ...customer, credit });
  }

  #store(customer: Customer): Customer {
    this.#customers.set(customer.email, customer);
    return customer;
  }
}
