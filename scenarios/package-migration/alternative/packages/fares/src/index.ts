export * from "./legacy.ts";
export * from "./pricing.ts";
