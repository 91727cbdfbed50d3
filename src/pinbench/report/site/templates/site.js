// Sorts and filters the site's tables. Every page reads the same without it.
"use strict";
document.documentElement.classList.add("scripted");

const PAGE = 200;
const FEWEST_TO_SORT = 3;
const FEWEST_TO_FILTER = 12;
const collator = new Intl.Collator("en", { numeric: true });
const address = new URLSearchParams(location.search);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// A cell's number if its text starts with one, as in "at most 0.40 EUR", "+4.0 points" or "3 of 7".
function numberOf(cell, text) {
  const given = cell?.dataset.value ?? cell?.dataset.money;
  if (given !== undefined) return Number(given);
  const found = /^(?:at (?:most|least) |[<>] ?|Run )?([-+]?[\d,]*\.?\d+(?:e-\d+)?)(?:(?:\/| of )(\d+)| (min|h)\b)?(?![\w-])/.exec(text);
  if (!found) return NaN;
  const unit = { min: 60, h: 3600 }[found[3]] ?? 1;
  return (Number(found[1].replaceAll(",", "")) * unit) / (Number(found[2]) || 1);
}

class Listing {
  constructor(table) {
    this.table = table;
    this.heads = [...table.tHead.rows[0].cells];
    this.rows = [...table.tBodies[0].rows];
    this.order = this.rows.map((_, index) => index);
    this.columns = [];
    this.picks = [];
    this.limit = PAGE;
    const isMain = Boolean(table.closest("#list"));
    this.heads.forEach((head, column) => {
      const button = make("button", { type: "button" }, ...head.childNodes);
      button.addEventListener("click", () => this.sort(column));
      head.append(button);
    });
    table.classList.add("sortable");
    if (isMain || this.rows.length >= FEWEST_TO_FILTER) this.addTools(isMain);
    const sorted = this.heads.findIndex((head) => isMain && head.textContent === address.get("sort"));
    if (sorted >= 0) this.sort(sorted);
    else this.show();
  }

  addTools(isMain) {
    const frame = this.table.parentElement;
    this.search = make("input", { type: "search", placeholder: "Filter" });
    this.search.value = (isMain && address.get("find")) || "";
    this.search.setAttribute("aria-label", `Filter: ${frame.getAttribute("aria-label")}`);
    const tools = make("div", { className: "tools" }, this.search);
    this.heads.forEach((head, column) => {
      if (!head.dataset.pick) return;
      const wanted = isMain ? address.get(head.dataset.pick) : null;
      const values = new Set([...this.column(column).texts, wanted].filter(Boolean));
      if (values.size < 2) return;
      const options = [...values].sort(collator.compare).map((value) => new Option(value, value));
      const select = make("select", {}, new Option("all", ""), ...options);
      select.value = wanted ?? "";
      this.picks.push([column, select]);
      tools.append(make("label", {}, `${head.textContent} `, select));
    });
    this.status = make("output");
    tools.append(this.status);
    tools.addEventListener("input", () => this.show());
    this.more = make("button", { type: "button", className: "button" });
    this.more.addEventListener("click", () => this.show(this.limit + 5 * PAGE));
    frame.before(tools);
    frame.after(this.more);
  }

  // Each column is read from the page once.
  column(index) {
    if (!this.columns[index]) {
      const cells = this.rows.map((row) => row.cells[index]);
      this.columns[index] = { cells, texts: cells.map((cell) => cell?.textContent.trim() ?? "") };
    }
    return this.columns[index];
  }

  // The first click puts the largest numbers, or the first names, on top. Cells with no number stay last.
  sort(index) {
    const column = this.column(index);
    const { cells, texts } = column;
    const numbers = (column.numbers ??= cells.map((cell, row) => numberOf(cell, texts[row])));
    const names = [...new Set(texts.filter((_, row) => isNaN(numbers[row])))].sort(collator.compare);
    const ranks = new Map(names.map((name, rank) => [name, rank]));
    const before = this.heads[index].getAttribute("aria-sort");
    const falls = before ? before === "ascending" : numbers.some((number) => !isNaN(number));
    const values = numbers.map((number, row) => (isNaN(number) ? ranks.get(texts[row]) : number));
    this.order.sort((a, b) => isNaN(numbers[a]) - isNaN(numbers[b]) || (falls ? -1 : 1) * (values[a] - values[b]));
    this.heads.forEach((head) => head.removeAttribute("aria-sort"));
    this.heads[index].setAttribute("aria-sort", falls ? "descending" : "ascending");
    this.show();
  }

  // Only one page of rows is in the document, so that laying it out takes no time.
  show(limit = PAGE) {
    this.limit = limit;
    let kept = this.order;
    for (const [column, select] of this.picks) {
      const [{ texts }, wanted] = [this.column(column), select.value];
      if (wanted) kept = kept.filter((row) => texts[row] === wanted);
    }
    for (const word of this.search?.value.toLowerCase().match(/\S+/g) ?? []) {
      this.texts ??= this.rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
      kept = kept.filter((row) => this.texts[row].includes(word));
    }
    this.table.tBodies[0].replaceChildren(...kept.slice(0, limit).map((row) => this.rows[row]));
    if (!this.status) return;
    const all = this.rows.length.toLocaleString("en");
    const count = kept.length < this.rows.length ? `${kept.length.toLocaleString("en")} of ${all}` : all;
    this.status.value = `${count} rows${this.cost(kept)}`;
    this.more.hidden = kept.length <= limit;
    this.more.textContent = `Show more (${(kept.length - limit).toLocaleString("en")} left)`;
  }

  // The total of the rows' costs, unless one of them is not known exactly.
  cost(kept) {
    const index = this.heads.findIndex((head) => head.textContent === "Cost");
    if (index < 0 || !kept.length) return "";
    const column = this.column(index);
    column.money ??= column.cells.map((cell) => Number(cell.dataset.money));
    const total = kept.reduce((sum, row) => sum + column.money[row], 0);
    if (isNaN(total)) return "";
    const digits = { minimumFractionDigits: 2, maximumFractionDigits: total < 1 ? 4 : 2 };
    return `, costing ${total.toLocaleString("en", digits)} ${column.texts[kept[0]].split(" ").pop()}`;
  }
}

function openTarget() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  for (let box = target?.closest("details"); box; box = box.parentElement.closest("details")) box.open = true;
}

addEventListener("hashchange", openTarget);
addEventListener("DOMContentLoaded", () => {
  for (const table of document.querySelectorAll(".wide[role=group] > table:not(.fixed)")) {
    if (table.closest("#list") || table.tBodies[0].rows.length >= FEWEST_TO_SORT) new Listing(table);
  }
  openTarget();
});
