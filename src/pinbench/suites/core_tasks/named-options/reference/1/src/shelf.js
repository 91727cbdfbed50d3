import * as labels from "./label.js";

const NARROW = { width: 6, upper: true };

export const shelfTag = (name) => labels.label(name, NARROW);
