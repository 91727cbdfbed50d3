import * as fares from "@ferry/fares";
import buttons from "./buttons.json" with { type: "json" };

/** What the machine asks for when one of its buttons is pressed. */
export function centsFor(button) {
  const { priceWith, ...request } = buttons[button];
  return fares[priceWith](request).cents;
}
