import { label as cut } from "./label.js";

export { label } from "./label.js";
export { shelfTag } from "./shelf.js";
export { slip } from "./slip.js";

export const heading = (name, width) => cut(name, width, true);
