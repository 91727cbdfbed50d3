"use strict";

const form = document.getElementById("grades");
const status = document.getElementById("status");
const evidence = document.getElementById("evidence");
const guess = document.getElementById("guess");
const next = document.getElementById("next");
const criteria = [...form.querySelectorAll("[data-criterion]")];
const TYPING_PAUSE_MS = 1500;
const RETRY_MS = 3000;
const LARGEST_KEEPALIVE = 16000; // Characters. Browsers refuse a keepalive request over 64 KiB.
const NO_ANSWER =
  "The review does not answer. If it has stopped, start it again, " +
  "and copy your last changes from this page to its new address.";

// Each criterion's note as the store last gave it.
const storedNotes = new Map(criteria.map((group) => [group, ""]));
// The groups in which this tab made a choice that is not stored yet.
const unsavedChoices = new Set();
let current = criteria[0];
let requests = Promise.resolve();
let timer;
let hasMerged = false;

function choiceOf(group) {
  return group.querySelector("input:checked")?.value ?? null;
}

function showChoice(group, value) {
  for (const input of group.querySelectorAll("input")) input.checked = input.value === value;
}

function noteOf(group) {
  const text = group.querySelector("textarea").value;
  return text.toWellFormed?.() ?? text;
}

function hasUnsavedNote(group) {
  return group !== guess && noteOf(group) !== storedNotes.get(group);
}

function unsaved() {
  return [...criteria, guess].filter((group) => unsavedChoices.has(group) || hasUnsavedNote(group));
}

function say(text, failed = false) {
  status.textContent = text;
  status.classList.toggle("failed", failed);
}

// Only what this tab changed is sent, so it cannot undo the work of another.
function editOf(group) {
  if (group === guess) return { arm: choiceOf(guess) || null };
  const edit = { ...group.dataset };
  if (unsavedChoices.has(group)) edit.grade = choiceOf(group);
  if (hasUnsavedNote(group)) {
    edit.note = noteOf(group);
    edit.note_before = storedNotes.get(group);
  }
  return edit;
}

// This tab and another both changed the note `before`. The result keeps the text of both.
function merge(before, mine, theirs) {
  if (mine.includes(theirs)) return mine;
  if (theirs.includes(mine)) return theirs;
  hasMerged = true;
  const bothAdded = mine.startsWith(before) && theirs.startsWith(before);
  return `${theirs}\n\n${bothAdded ? mine.slice(before.length) : mine}`;
}

// Shows what the store holds, without overwriting what this tab has yet to save.
function show(state) {
  for (const group of criteria) {
    const { grade = null, note = "" } = state.decisions[group.dataset.criterion] ?? {};
    const before = storedNotes.get(group);
    if (!unsavedChoices.has(group)) showChoice(group, grade);
    if (note === before) continue;
    const text = hasUnsavedNote(group) ? merge(before, noteOf(group), note) : note;
    if (text !== noteOf(group)) group.querySelector("textarea").value = text;
    storedNotes.set(group, note);
  }
  if (!guess.querySelector("input") && state.choices.length) offer([...state.choices, ""]);
  guess.hidden = !state.choices.length;
  if (guess.hidden) unsavedChoices.delete(guess);
  if (!unsavedChoices.has(guess)) showChoice(guess, state.guess);
}

function offer(names) {
  for (const name of names) {
    const label = document.createElement("label");
    const input = Object.assign(document.createElement("input"), {
      type: "radio", name: " guess", value: name,
    });
    label.append(input, ` ${name || "I cannot tell"}`);
    guess.querySelector(".choices").append(label);
  }
}

async function ask(path, options) {
  const response = await fetch(`${form.dataset.run}/${path}`, options).catch(() => null);
  if (!response || response.status === 403) throw new Error(NO_ANSWER);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function send(group) {
  const choice = choiceOf(group);
  const edit = editOf(group);
  const body = JSON.stringify(edit);
  const options = { method: "POST", body, keepalive: body.length < LARGEST_KEEPALIVE };
  const state = await ask(group === guess ? "guess" : "decision", options);
  if (choice === choiceOf(group)) unsavedChoices.delete(group);
  if ("note" in edit && state.decisions[edit.criterion]?.note === edit.note) {
    storedNotes.set(group, edit.note);
  }
  show(state);
}

// One request at a time, so that the store has a reviewer's changes of mind in their order.
function save() {
  clearTimeout(timer);
  requests = requests.then(async () => {
    let failure;
    for (const group of unsaved()) {
      say("Saving");
      await send(group).catch((error) => (failure = error));
    }
    if (failure) {
      say(`Not saved. ${failure.message}`, true);
      saveIn(RETRY_MS);
    } else if (unsaved().length) {
      saveIn(TYPING_PAUSE_MS);
    } else if (status.textContent) {
      say(hasMerged ? "Saved. A note now also has the text from another tab." : "Saved");
      hasMerged = false;
    }
  });
  return requests;
}

function saveIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(save, milliseconds);
}

function refresh() {
  // If this fails nothing is lost, and the next save says why.
  requests = requests.then(() => ask("state").then(show, () => {}));
}

function setChoice(group, value) {
  showChoice(group, value);
  unsavedChoices.add(group);
  say("Saving");
  return save();
}

function makeCurrent(group) {
  current.classList.remove("current");
  current = group;
  current.classList.add("current");
}

function enter(group) {
  group.focus({ preventScroll: true });
  group.scrollIntoView({ block: "nearest" });
}

async function choose(number) {
  const group = current;
  const input = group.querySelectorAll("input")[number - 1];
  if (!input || group.hidden) return;
  const saved = setChoice(group, input.value);
  const following = criteria[criteria.indexOf(group) + 1];
  if (group !== guess && following) return enter(following);
  await saved;
  if (current !== group || document.activeElement.matches("textarea")) return;
  if (group !== guess && !guess.hidden) enter(guess);
  else next.focus();
}

async function leave(link) {
  await save();
  if (link && !unsaved().length) location.assign(link.href);
}

form.addEventListener("focusin", (event) => {
  makeCurrent(event.target.closest("fieldset") ?? current);
});
form.addEventListener("click", (event) => {
  const group = event.target.closest("fieldset");
  if (event.target.matches("input")) setChoice(group, event.target.value);
  else if (event.target.matches(".clear")) setChoice(group, null);
});
form.addEventListener("input", () => {
  say("Saving");
  saveIn(TYPING_PAUSE_MS);
});
form.addEventListener("focusout", save);
form.addEventListener("submit", (event) => event.preventDefault());
for (const link of [next, ...document.querySelectorAll("nav a")]) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    leave(link);
  });
}
addEventListener("focus", refresh);
document.addEventListener("visibilitychange", () => (document.hidden ? save() : refresh()));
addEventListener("beforeunload", (event) => {
  if (!unsaved().length) return;
  save();
  event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  // AltGr, which some keyboards need for a bracket, reads as Control and Alt together.
  if (event.metaKey || event.ctrlKey !== event.altKey) return;
  if (event.key === "Escape") return enter(current);
  if (event.target.matches("textarea")) return;
  // On a radio button or a button, the keys that scroll would change a grade.
  const page = innerHeight * (event.shiftKey ? -0.8 : 0.8);
  const distance = { " ": page, ArrowDown: 40, ArrowUp: -40 }[event.key];
  const mayGrade = !event.repeat && !event.target.matches("a");
  if (distance && form.contains(event.target)) {
    evidence.focus({ preventScroll: true });
    scrollBy(0, distance);
  } else if (mayGrade && /^[1-9]$/.test(event.key)) choose(Number(event.key));
  else if (mayGrade && event.key === "0" && current !== guess) setChoice(current, null);
  else if (event.key === "Enter" && event.target.matches("input")) event.target.click();
  else if (event.key === "n") current.querySelector("textarea")?.focus();
  else if (event.key === "e") evidence.focus({ preventScroll: true });
  else if (event.key === "]") leave(next);
  else if (event.key === "[") leave(document.getElementById("previous"));
  else return;
  event.preventDefault();
});

show(JSON.parse(form.dataset.state));
makeCurrent(criteria.find((group) => !choiceOf(group)) ?? criteria[0]);
evidence.focus({ preventScroll: true });
