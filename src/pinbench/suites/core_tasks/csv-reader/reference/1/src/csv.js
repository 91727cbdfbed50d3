export function parseCsv(text) {
  const field = /(?:"((?:[^"]|"")*)"|(?!")([^,\n]*?))(,|\r?\n|$)/y;
  field.lastIndex = text.startsWith("\uFEFF") ? 1 : 0;
  const rows = [];
  for (let row = []; row.length || field.lastIndex < text.length; ) {
    const match = field.exec(text);
    if (!match) throw new SyntaxError(`Row ${rows.length + 1} has a stray or open quote.`);
    row.push(match[1]?.replaceAll('""', '"') ?? match[2]);
    if (match[3] !== ",") {
      rows.push(row);
      row = [];
    }
  }
  return rows;
}
