// The TypeScript compiler's reading of a folder, for typescript_agreement.py to compare with ours.
//   node typescript_agreement.mjs NODE_MODULES FOLDER < paths.json
// It follows docs/checks.md and shares no code with pinbench. Names are resolved by the checker.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";

const [modules, folder] = process.argv.slice(2);
const ts = createRequire(import.meta.url)(path.join(modules, "typescript"));
const K = ts.SyntaxKind;
const paths = JSON.parse(readFileSync(0, "utf8"));
const options = {
  noLib: true,
  types: [],
  jsx: ts.JsxEmit.Preserve,
  target: ts.ScriptTarget.ESNext,
  module: ts.ModuleKind.Preserve,
  moduleResolution: ts.ModuleResolutionKind.Bundler,
};
const host = ts.createCompilerHost(options, true);
const inside = new Set(paths.map((each) => path.join(folder, each)));
host.fileExists = (file) => inside.has(file);
const program = ts.createProgram([...inside], options, host);
const checker = program.getTypeChecker();

const bare = (node) => node && ts.skipOuterExpressions(node);
const isFunction = (node) => node && (ts.isArrowFunction(node) || ts.isFunctionExpression(node));
const lineOf = (node) =>
  node.getSourceFile().getLineAndCharacterOfPosition(node.getStart()).line + 1;

function dotted(expression) {
  const node = bare(expression);
  if (ts.isPropertyAccessExpression(node)) return `${dotted(node.expression)}.${node.name.text}`;
  if (ts.isElementAccessExpression(node) && ts.isStringLiteral(node.argumentExpression))
    return `${dotted(node.expression)}.${node.argumentExpression.text}`;
  if (!ts.isIdentifier(node)) return "?";
  const declaration = checker.getSymbolAtLocation(node)?.declarations?.[0];
  const imported = declaration && ts.findAncestor(declaration, ts.isImportDeclaration);
  if (!imported) return node.text;
  if (!/^(node:)?crypto$/.test(imported.moduleSpecifier.text)) return "?";
  if (!ts.isImportSpecifier(declaration)) return "crypto";
  return `crypto.${(declaration.propertyName ?? declaration.name).text}`;
}

function ruleBrokenBy(node) {
  if (ts.isThrowStatement(node)) return ["throw", lineOf(node)];
  if (!ts.isCallExpression(node) && !ts.isNewExpression(node)) return null;
  const name = dotted(node.expression).replace(/^(globalThis|global|window|self)\./, "");
  const callee = bare(node.expression);
  const line = lineOf(callee.name ?? callee.argumentExpression ?? callee);
  if (ts.isNewExpression(node))
    return name === "Date" && !node.arguments?.length ? ["wall-clock", line] : null;
  if (name === "Date.now") return ["wall-clock", line];
  const random = /^crypto\.(webcrypto\.)?(getRandomValues|random(Bytes|Fill|FillSync|Int|UUID))$/;
  return name === "Math.random" || random.test(name) ? ["randomness", line] : null;
}

function heldFunction(declaration) {
  const value = ts.isExportAssignment(declaration) ? declaration.expression : declaration.initializer;
  return !ts.isBindingElement(declaration) && isFunction(bare(value)) ? bare(value) : null;
}

const isHidden = (node) =>
  ts.isDecorator(node) ||
  ts.isJSDoc(node) ||
  ts.isClassStaticBlockDeclaration(node) ||
  (ts.isClassElement(node) &&
    !ts.isConstructorDeclaration(node) &&
    (node.name?.kind === K.PrivateIdentifier ||
      ts.getCombinedModifierFlags(node) & ts.ModifierFlags.Private));

// The tokens of a signature, run together. Separators are left out on both sides.
function written(node, root = node, name = "") {
  const parent = node.parent;
  if (node !== root) {
    if (isHidden(node) || node === parent.body || node === parent.initializer) return "";
    if (node.kind === K.EqualsToken && parent.initializer) return "";
    if (parent === root && node === root.name) return name;
    const outer = [K.ExportKeyword, K.DefaultKeyword, K.DeclareKeyword];
    if (parent === root && outer.includes(node.kind)) return "";
    if (parent.arguments?.includes(node) && !ts.isIdentifier(node) && !ts.isStringLiteral(node))
      return "_";
  }
  const children = node.getChildren();
  if (node.kind !== K.SyntaxList && (ts.isToken(node) || !children.length)) return node.getText();
  const leads = ts.isUnionTypeNode(parent) || ts.isIntersectionTypeNode(parent);
  const skip = leads && [K.BarToken, K.AmpersandToken].includes(children[0]?.kind) ? 1 : 0;
  return children.slice(skip).map((child) => written(child, root, name)).join("");
}

function functionValue(node) {
  if (node.getChildren().some((child) => child.kind === K.OpenParenToken)) return written(node);
  return `${node.modifiers ? "async" : ""}(${node.parameters[0].name.text})=>`;
}

function signature(node, name) {
  const held = heldFunction(node);
  if (ts.isModuleDeclaration(node)) return `namespace${name}`;
  if (ts.isImportEqualsDeclaration(node)) return `import${name}`;
  if (ts.isExportAssignment(node)) return `const${name}${held ? `=${functionValue(held)}` : ""}`;
  if (ts.isVariableDeclaration(node) || ts.isBindingElement(node)) {
    const head = ts.findAncestor(node, ts.isVariableDeclarationList).getFirstToken().getText() + name;
    if (node.type) return `${head}:${written(node.type)}`;
    return held ? `${head}=${functionValue(held)}` : head;
  }
  const text = written(node, node, name);
  return node.name ? text : text.replace(/function\*?|class/, (keyword) => keyword + name);
}

// Every declaration that a module exports, under the name that it has there.
function* exported(module, prefix = "", depth = 0) {
  for (const symbol of checker.getExportsOfModule(module)) {
    const isImport = symbol.declarations?.some(ts.isImportEqualsDeclaration);
    const follow = symbol.flags & ts.SymbolFlags.Alias && !isImport;
    const target = follow ? checker.getAliasedSymbol(symbol) : symbol;
    const declarations = (target.declarations ?? []).filter(
      (each) =>
        !ts.isSourceFile(each) &&
        !ts.isClassElement(each) &&
        !ts.isEnumMember(each) &&
        !ts.isExpression(each) &&
        !ts.isIdentifier(each) &&
        // What `declare module "other"` adds to another module is no export of this file.
        !ts.findAncestor(each, ts.isAmbientModule),
    );
    yield [prefix + symbol.name, declarations];
    if (declarations.some(ts.isModuleDeclaration) && depth < 8)
      yield* exported(target, `${prefix}${symbol.name}.`, depth + 1);
  }
}

const files = {};
const signatures = new Map();
const reported = new Set();
const relative = (node) => path.relative(folder, node.getSourceFile().fileName);
for (const each of paths) {
  const file = program.getSourceFile(path.join(folder, each));
  const findings = [];
  const visit = (node) => {
    const found = ruleBrokenBy(node);
    if (found) findings.push(found);
    ts.forEachChild(node, visit);
  };
  visit(file);
  files[each] = { valid: file.parseDiagnostics.length === 0, findings, damaged: damaged(file) };
}
for (const each of paths) {
  const module = checker.getSymbolAtLocation(program.getSourceFile(path.join(folder, each)));
  for (const [name, declarations] of module ? exported(module) : []) {
    for (const node of declarations)
      signatures.set(node, (signatures.get(node) ?? new Set()).add(signature(node, name)));
    const functions = declarations.filter((d) => ts.isFunctionDeclaration(d) || heldFunction(d));
    const hasDoc = (node) => (node.jsDoc ?? node.parent.parent?.jsDoc)?.length > 0;
    const documented = functions.some((node) =>
      ts.isVariableDeclaration(node) ? hasDoc(node) : node.jsDoc?.length > 0,
    );
    const [first] = functions;
    if (first && !documented && !reported.has(first)) {
      reported.add(first);
      files[relative(first)].findings.push(["undocumented-export", lineOf(first.name ?? first)]);
    }
  }
}

// A small file less its middle token, if the compiler then refuses it.
function damaged(file) {
  if (file.text.length > 8000) return null;
  const tokens = [];
  const collect = (node) => {
    if (ts.isToken(node)) tokens.push(node);
    else if (!ts.isJSDoc(node)) node.getChildren().forEach(collect);
  };
  collect(file);
  const token = tokens[tokens.length >> 1];
  const text = `${file.text.slice(0, token.getStart())} ${file.text.slice(token.end)}`;
  const errors = ts.createSourceFile(file.fileName, text, options.target).parseDiagnostics;
  return errors.length ? text : null;
}

const declarations = [...signatures].map(([node, names]) => [relative(node), [...names]]);
process.stdout.write(JSON.stringify({ files, declarations }));
