import { requireText, requireWhole, ShopError } from "./errors.ts";
import type { Cents } from "./money.ts";

export interface ProductDraft {
  sku: string;
  name: string;
  price: Cents;
  grams: number;
  food?: boolean;
  reorderLevel?: number;
}

export interface Product {
  readonly sku: string;
  readonly name: string;
  readonly price: Cents;
  readonly grams: number;
  readonly food: boolean;
  readonly reorderLevel: number;
  readonly clearance: boolean;
  readonly withdrawn: boolean;
}

function skuKey(sku: string): string {
  return requireText(sku, "A SKU").toUpperCase();
}

/** What we sell, and at which price. */
export class Catalogue {
  readonly #products = new Map<string, Product>();

  add(draft: ProductDraft): Product {
    const sku = skuKey(draft.sku);
    if (this.#products.has(sku)) {
      throw new ShopError("exists", `There is a product ${sku} already.`);
    }
    return this.#store({
      sku,
      name: requireText(draft.name, "A product's name"),
      price: requireWhole(draft.price, 0, "A price"),
      grams: requireWhole(draft.grams, 0, "A weight"),
      food: draft.food ?? false,
      reorderLevel: requireWhole(draft.reorderLevel ?? 0, 0, "A reorder level"),
      clearance: false,
      withdrawn: false,
    });
  }

  get(sku: string): Product {
    const product = this.#products.get(skuKey(sku));
    if (!product) throw new ShopError("unknown-product", `There is no product ${sku}.`);
    return product;
  }

  getForSale(sku: string): Product {
    const product = this.get(sku);
    if (product.withdrawn) {
      throw new ShopError("withdrawn", `We no longer sell ${product.name}.`);
    }
    return product;
  }

  forSale(): Product[] {
    return [...this.#products.values()].filter((product) => !product.withdrawn);
  }

  search(words: string): Product[] {
    const wanted = words.toLowerCase().split(/\s+/);
    const matches = (product: Product) => {
      const text = `${product.sku} ${product.name}`.toLowerCase();
      return wanted.every((word) => text.includes(word));
    };
    return this.forSale()
      .filter(matches)
      .sort((a, b) => a.name.localeCompare(b.name, "en"));
  }

  setPrice(sku: string, price: Cents): Product {
    return this.#store({ ...this.get(sku), price: requireWhole(price, 0, "A price") });
  }

  putOnClearance(sku: string, price: Cents): Product {
    return this.#store({ ...this.setPrice(sku, price), clearance: true });
  }

  withdraw(sku: string): Product {
    return this.#store({ ...this.get(sku), withdrawn: true });
  }

  #store(product: Product): Product {
    this.#products.set(product.sku, product);
    return product;
  }
}
