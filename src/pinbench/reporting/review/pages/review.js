"use strict";

const form = document.getElementById("grades");
const status = document.getElementById("status");
const guess = document.getElementById("guess");
const next = document.getElementById("next");
const criteria = [...form.querySelectorAll("[data-criterion]")];
const unsaved = new Set();
const TYPING_PAUSE_MS = 1500;
let current = criteria.find((group) => !chosen(group)) ?? criteria[0];
let saving = Promise.resolve();
let pause;

function chosen(group) {
  return group.querySelector("input:checked");
}

function enter(group, options) {
  (chosen(group) ?? group.querySelector("input")).focus(options);
  if (!options) group.scrollIntoView({ block: "nearest" });
}

function contentOf(group) {
  if (group === guess) return { arm: chosen(guess).value || null };
  const note = group.querySelector("textarea").value;
  return { ...group.dataset, grade: chosen(group)?.value ?? null, note };
}

function say(text, failed = false) {
  status.textContent = text;
  status.classList.toggle("failed", failed);
}

// One request at a time, so that the store has a reviewer's changes of mind in their order.
function save() {
  clearTimeout(pause);
  saving = saving.then(async () => {
    for (const group of unsaved) {
      const body = JSON.stringify(contentOf(group));
      const address = `${form.dataset.run}/${group === guess ? "guess" : "decision"}`;
      const response = await fetch(address, { method: "POST", body, keepalive: true });
      if (!response.ok) return say(`Not saved. ${await response.text()}`, true);
      offer((await response.json()).choices);
      if (body === JSON.stringify(contentOf(group))) unsaved.delete(group);
    }
    if (!unsaved.size && status.textContent) say("Saved");
  }).catch(() => say("Not saved: the review has stopped. Start it again, and open its new address.", true));
  return saving;
}

function changed(group) {
  unsaved.add(group);
  say("Saving");
}

function offer(names) {
  if (!names.length || !guess.hidden) return;
  for (const name of [...names, ""]) {
    const label = document.createElement("label");
    const input = Object.assign(document.createElement("input"), {
      type: "radio", name: " guess", value: name, checked: form.dataset.guess === name,
    });
    label.append(input, ` ${name || "I cannot tell"}`);
    guess.querySelector(".choices").append(label);
  }
  guess.hidden = false;
}

async function choose(number) {
  const group = current;
  const input = group.querySelectorAll("input")[number - 1];
  if (!input) return;
  input.click();
  const following = criteria[criteria.indexOf(group) + 1];
  if (group !== guess && following) return enter(following);
  await save();
  if (current !== group || document.activeElement.matches("textarea")) return;
  if (group !== guess && !guess.hidden) enter(guess);
  else next.focus();
}

async function leave(link) {
  await save();
  if (link && !unsaved.size) location.assign(link.href);
}

form.addEventListener("focusin", (event) => {
  current = event.target.closest("fieldset") ?? current;
});
form.addEventListener("change", (event) => {
  changed(event.target.closest("fieldset"));
  save();
});
form.addEventListener("input", (event) => {
  changed(event.target.closest("fieldset"));
  clearTimeout(pause);
  pause = setTimeout(save, TYPING_PAUSE_MS);
});
form.addEventListener("submit", (event) => event.preventDefault());
for (const link of [next, ...document.querySelectorAll("nav a")]) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    leave(link);
  });
}
addEventListener("beforeunload", (event) => {
  if (!unsaved.size) return;
  save();
  event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  // AltGr, which some keyboards need for a bracket, reads as Control and Alt together.
  if (event.metaKey || event.ctrlKey !== event.altKey) return;
  if (event.key === "Escape") return enter(current);
  if (event.target.matches("textarea")) return;
  const inGroup = event.target.closest("fieldset");
  if (inGroup && /^[1-9]$/.test(event.key)) choose(Number(event.key));
  else if (inGroup && event.key === "n") current.querySelector("textarea")?.focus();
  else if (event.key === "e") document.getElementById("evidence").focus({ preventScroll: true });
  else if (event.key === "]") leave(next);
  else if (event.key === "[") leave(document.getElementById("previous"));
  else return;
  event.preventDefault();
});

offer(JSON.parse(form.dataset.choices));
enter(current, { preventScroll: true });
