const byId = (id) => document.getElementById(id);
const [opener, backdrop, form] = ["open", "backdrop", "booking"].map(byId);

function open() {
  backdrop.hidden = false;
  byId("name").focus();
}

function close() {
  backdrop.hidden = true;
  form.reset();
  opener.focus();
}

function keepFocusInside(event) {
  const controls = [...form.querySelectorAll("input, select, button")];
  const [edge, next] = event.shiftKey ? [controls[0], controls.at(-1)] : [controls.at(-1), controls[0]];
  if (document.activeElement === edge) {
    event.preventDefault();
    next.focus();
  }
}

opener.addEventListener("click", open);
byId("cancel").addEventListener("click", close);

backdrop.addEventListener("keydown", (event) => {
  if (event.key === "Escape") close();
  if (event.key === "Tab") keepFocusInside(event);
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const { name, guests, time } = Object.fromEntries(new FormData(form));
  byId("status").textContent = `Booked: ${name}, ${guests} guests at ${time}.`;
  close();
});
