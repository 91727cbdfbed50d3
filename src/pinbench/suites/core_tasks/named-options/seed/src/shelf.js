import * as labels from "./label.js";

const NARROW = [6, true];

export const shelfTag = (name) => labels.label(name, ...NARROW);
