"use strict";

const form = document.getElementById("grades");
const status = document.getElementById("status");
const evidence = document.getElementById("evidence");
const guess = document.getElementById("guess");
const next = document.getElementById("next");
const left = document.getElementById("left");
const heading = form.querySelector(".heading");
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
// The criterion that a key graded last, until the reviewer moves. `n` and `0` go back to it.
let justGraded = null;
// Where the outline returns to after a note on that criterion.
let resume = null;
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
  left.textContent = `${state.left} of ${left.dataset.runs} left`;
  const isLast = state.left <= (criteria.every(choiceOf) ? 0 : 1);
  next.textContent = isLast ? "All runs" : "Next ungraded run";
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
  if (group === current && current.matches(".current")) return;
  current.classList.remove("current");
  current = group;
  current.classList.add("current");
  resume = null;
  setJustGraded(null);
}

function setJustGraded(group) {
  justGraded = group;
  for (const each of criteria) {
    each.querySelector("textarea").placeholder = each === group ? "Press n for a note here" : "Note";
  }
}

function enter(group) {
  makeCurrent(group);
  group.focus({ preventScroll: true });
  group.scrollIntoView({ block: "nearest" });
}

function groups() {
  return guess.hidden ? criteria : [...criteria, guess];
}

// Whether its question and its choices are both on the screen, and not under the heading.
function isInView(group) {
  const top = Math.max(0, heading.getBoundingClientRect().bottom);
  const question = group.querySelector("legend").getBoundingClientRect();
  const choices = group.querySelector(".choices").getBoundingClientRect();
  return question.bottom > top && choices.top + choices.height / 2 < innerHeight;
}

// Moves the outline to a criterion in view, if it is on one that is not.
function followScroll() {
  if (isInView(current) || document.activeElement.matches("textarea")) return;
  const shown = groups().filter(isInView);
  const group = shown.find((each) => !choiceOf(each)) ?? shown[0];
  if (!group) return;
  if (current.contains(document.activeElement)) group.focus({ preventScroll: true });
  makeCurrent(group);
}

// A key never changes what cannot be seen. It brings the outline into view instead.
function ifInView(act) {
  if (isInView(current)) return act();
  followScroll();
  enter(current);
}

function move(by) {
  enter(groups()[groups().indexOf(current) + by] ?? current);
  setJustGraded(null);
}

async function choose(number) {
  const group = current;
  const input = group.querySelectorAll("input")[number - 1];
  if (!input || group.hidden) return;
  const saved = setChoice(group, input.value);
  const following = criteria[criteria.indexOf(group) + 1];
  if (group !== guess && following) {
    enter(following);
    return setJustGraded(group);
  }
  await saved;
  if (current !== group || document.activeElement.matches("textarea") || !choiceOf(group)) return;
  if (group === guess || guess.hidden) return next.focus();
  enter(guess);
  setJustGraded(group);
}

function clear() {
  if (justGraded) enter(justGraded);
  if (current !== guess) setChoice(current, null);
}

function writeNote() {
  followScroll();
  const [group, outlined] = [justGraded ?? current, current];
  enter(group);
  group.querySelector("textarea")?.focus();
  if (group !== outlined) resume = outlined;
}

// Scrolls to the next heading of the evidence, or with -1 to the one before.
function jump(by) {
  const tops = [...evidence.querySelectorAll("h2")].map((each) => each.getBoundingClientRect().top);
  const top = by > 0 ? tops.find((each) => each > 1) : tops.findLast((each) => each < -1);
  evidence.focus({ preventScroll: true });
  scrollBy(0, top ?? 0);
}

function toggleOutputs() {
  const outputs = [...evidence.querySelectorAll(".trace details")];
  const open = outputs.some((each) => !each.open);
  for (const each of outputs) each.open = open;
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
  setJustGraded(null);
  if (event.target.matches("input")) setChoice(group, event.target.value);
  else if (event.target.matches(".clear")) setChoice(group, null);
});
form.addEventListener("input", () => {
  say("Saving");
  saveIn(TYPING_PAUSE_MS);
});
form.addEventListener("focusout", save);
form.addEventListener("scroll", followScroll);
form.addEventListener("submit", (event) => event.preventDefault());
for (const link of [next, ...document.querySelectorAll("nav a:not([target])")]) {
  link.addEventListener("click", (event) => {
    // These open another tab or window, or save the link, and this page stays.
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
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
  if (document.querySelector("dialog[open]")) return;
  if (event.key === "Escape") return enter(resume ?? current);
  if (event.target.matches("textarea")) return;
  // On a radio button or a button, the keys that scroll would change a grade.
  const page = innerHeight * (event.shiftKey ? -0.8 : 0.8);
  const distance = { " ": page, ArrowDown: 40, ArrowUp: -40 }[event.key];
  const mayGrade = !event.repeat && event.target !== next;
  if (distance && form.contains(event.target)) {
    evidence.focus({ preventScroll: true });
    scrollBy(0, distance);
  } else if (mayGrade && /^[1-9]$/.test(event.key)) ifInView(() => choose(Number(event.key)));
  else if (!event.repeat && event.key === "0") ifInView(clear);
  else if (event.key === "Enter" && event.target.matches("input")) event.target.click();
  else if (event.key === "n") writeNote();
  else if (event.key === "j") move(1);
  else if (event.key === "k") move(-1);
  else if (event.key === "s") jump(1);
  else if (event.key === "w") jump(-1);
  else if (event.key === "o") toggleOutputs();
  else if (event.key === "e") evidence.focus({ preventScroll: true });
  else if (event.key === "]") leave(next);
  else if (event.key === "[") leave(document.getElementById("previous"));
  else return;
  event.preventDefault();
});

show(JSON.parse(form.dataset.state));
makeCurrent(criteria.find((group) => !choiceOf(group)) ?? criteria[0]);
// Beside the evidence the grades scroll on their own. Below it, the page must start at the top.
if (form.scrollHeight > form.clientHeight) current.scrollIntoView({ block: "nearest" });
evidence.focus({ preventScroll: true });
