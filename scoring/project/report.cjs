// The report that the host reads: each test's verdict, and the files that did not load.
const { writeFileSync } = require("node:fs");
const { relative } = require("node:path");

const text = (value) => Buffer.from(String(value ?? "")).toString();
const place = (file) => relative("/workspace", file);
const why = (errors) =>
  text((errors ?? []).map((error) => error?.stack ?? error?.message ?? error).join("\n")).slice(0, 2000);

module.exports = class Report {
  tests = [];
  unloaded = [];

  add(file, names, verdict, errors) {
    this.tests.push([text(`${place(file)}::${names.join(" > ")}`), verdict, text(why(errors))]);
  }

  notLoaded(file, errors) {
    this.unloaded.push([text(place(file)), text(why(errors))]);
  }

  write() {
    writeFileSync(process.env.PINBENCH_REPORT, JSON.stringify(this));
  }
};
