"""What a TypeScript file imports and exports, and following re-exports from file to file."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from tree_sitter import Node

from pinbench.scoring.typescript.source import Source, descendants, parts

FUNCTIONS = frozenset(
    {"function_declaration", "generator_function_declaration", "function_signature"}
)
FUNCTION_VALUES = frozenset({"arrow_function", "function_expression", "generator_function"})
NAMESPACES = frozenset({"internal_module", "module"})
VARIABLES = frozenset({"lexical_declaration", "variable_declaration"})

_ASSERTIONS = frozenset({"as_expression", "satisfies_expression"})
_WRAPPERS = frozenset({"parenthesized_expression", "non_null_expression", "type_assertion"})
# Names multiply with members and overloads, so without these a small file could fill the memory.
_LONGEST_NAME = 300
_MOST_NAMESPACES = 8
_MOST_ALIASES = 16


class Declaration(NamedTuple):
    """One name that a statement declares. Each overload is one."""

    name: Node | None
    """The name's node. None after `export default`, which needs no name."""
    node: Node
    """The declaration, one variable's declarator, or the expression that is the default."""
    statement: Node
    keyword: str = ""
    """A variable's `const`, `let` or `var`."""


class Export(NamedTuple):
    """A declaration of this file, with the name under which other files import it."""

    name: str
    """The exported name, which is dotted for a member of a namespace."""
    declaration: Declaration


class ImportedName(NamedTuple):
    """A name that comes from another module. `original` is `*` for the module itself."""

    name: str
    module: str
    original: str


def unwrapped(node: Node | None) -> Node | None:
    """Return an expression without the parentheses and type assertions around it."""
    while node:
        inner: Node | None = node
        # The parser reads `a as B.C.D` as `(a as B.C).D`.
        while inner and inner.type == "member_expression":
            inner = inner.child_by_field_name("object")
        if inner and inner.type in _ASSERTIONS:
            node = inner
        elif node.type not in _WRAPPERS:
            break
        operands = (part for part in parts(node) if part.type != "type_arguments")
        node = next(operands, None)
    return node


def function_held(declaration: Declaration) -> Node | None:
    """Return the function assigned to a variable or default export, or None if it is not one."""
    node = declaration.node
    if node.type == "variable_declarator":
        is_whole = node.child_by_field_name("name") == declaration.name
        value = unwrapped(node.child_by_field_name("value")) if is_whole else None
    else:
        value = unwrapped(node)
    return value if value and value.type in FUNCTION_VALUES else None


def imports_of(source: Source) -> dict[str, ImportedName]:
    """Return a file's imports, by their local names."""
    links = []
    for statement in (each for each in source.statements if each.type == "import_statement"):
        nodes = list(descendants([statement]))
        modules = (node.child_by_field_name("source") for node in nodes)
        module = name_of(source, next(filter(None, modules), None))
        for node in nodes:
            if node.type == "import_specifier":
                links.append(_specified(source, node, module))
            elif node.type in ("import_clause", "namespace_import", "import_require_clause"):
                original = "default" if node.type == "import_clause" else "*"
                names = (each for each in parts(node) if each.type == "identifier")
                links += [ImportedName(source.of(name), module, original) for name in names]
    return {link.name: link for link in links}


def exports_of(source: Source) -> list[Export | ImportedName]:
    """Return all that a file exports, including the members of its exported namespaces."""
    found = list(_exports(source, source.statements, imports_of(source)))
    seen: set[Node] = set()
    ambient: set[Node] = set()
    for each in found:  # It grows while it is read.
        if isinstance(each, ImportedName) or each.declaration.node.type not in NAMESPACES:
            continue
        _, node, statement, _ = each.declaration
        if node in seen or each.name.count(".") >= _MOST_NAMESPACES:
            continue
        seen.add(node)
        body = parts(node.child_by_field_name("body"))
        members = list(_exports(source, body, {}))
        kinds = {part.type for part in [statement, *parts(statement)]}
        if "ambient_declaration" in kinds or statement in ambient:
            ambient.update(body)
            members += _exported_unasked(source, body)
        found += [inner._replace(name=f"{each.name}.{inner.name}") for inner in members]
    return found


def _exported_unasked(source: Source, body: list[Node]) -> list[Export]:
    """Return the implicit exports of a `declare namespace`: all members, unless it lists some."""
    if any(part.type == "export_clause" for statement in body for part in parts(statement)):
        return []
    unmarked = (each for each in body if each.type not in ("export_statement", "import_alias"))
    declarations = (each for statement in unmarked for each in _declarations(statement))
    return [Export(name_of(source, each.name), each) for each in declarations]


def name_of(source: Source, node: Node | None) -> str:
    """Return the text of an identifier, or the content of a string literal."""
    if node is None:
        return ""
    text = source.of(node)[:_LONGEST_NAME]
    return text[1:-1] if node.type == "string" else re.sub(r"\s+", "", text)


def _exports(
    source: Source, statements: Sequence[Node], imports: dict[str, ImportedName]
) -> Iterator[Export | ImportedName]:
    declared: dict[str, list[Declaration]] = {}
    listed: list[ImportedName] = []
    for statement in statements:
        marks = {child.type for child in statement.children}
        own = list(_declarations(statement))
        for each in own:
            declared.setdefault(name_of(source, each.name).partition(".")[0], []).append(each)
        if statement.type != "export_statement":
            continue
        name = "default" if marks & {"default", "="} else ""
        yield from (Export(name or name_of(source, each.name), each) for each in own)
        module = name_of(source, statement.child_by_field_name("source"))
        for part in parts(statement):
            if part.type == "export_clause":
                listed += [_specified(source, each, module) for each in parts(part)]
            elif part.type == "namespace_export":
                yield ImportedName(name_of(source, part.children[-1]), module, "*")
        if "*" in marks:
            yield ImportedName("*", module, "*")
        elif name and not own and parts(statement):
            value = parts(statement)[-1]
            if value.type == "identifier":
                listed.append(ImportedName(name, "", source.of(value)))
            else:
                yield Export(name, Declaration(None, value, statement))

    aliases: Counter[str] = Counter()
    for link in dict.fromkeys(listed):
        if link.module or link.original not in declared:
            imported = None if link.module else imports.get(link.original)
            yield imported._replace(name=link.name) if imported else link
            continue
        aliases[link.original] += 1
        for each in declared[link.original] if aliases[link.original] <= _MOST_ALIASES else ():
            rest = name_of(source, each.name).removeprefix(link.original)
            yield Export(link.name + rest, each)


def _specified(source: Source, specifier: Node, module: str) -> ImportedName:
    original = name_of(source, specifier.child_by_field_name("name"))
    return ImportedName(
        name_of(source, specifier.child_by_field_name("alias")) or original, module, original
    )


def _declarations(statement: Node) -> Iterator[Declaration]:
    node: Node | None = statement
    if statement.type == "export_statement":
        node = statement.child_by_field_name("declaration")
    while node and node.type in ("ambient_declaration", "expression_statement"):
        node = next(iter(parts(node)), None)
    if node is None:
        return
    if node.type in VARIABLES:
        for declarator in parts(node):
            for name in _bound_names(declarator.child_by_field_name("name")):
                yield Declaration(name, declarator, statement, node.children[0].type)
    elif node.type == "import_alias":
        yield Declaration(parts(node)[0], node, statement)
    elif node.type.endswith("_declaration") or node.type in FUNCTIONS | NAMESPACES:
        yield Declaration(node.child_by_field_name("name"), node, statement)


def _bound_names(pattern: Node | None) -> Iterator[Node]:
    waiting = [pattern]
    while waiting:
        if (node := waiting.pop()) is None:
            continue
        if node.type in ("identifier", "shorthand_property_identifier_pattern"):
            yield node
        elif inner := node.child_by_field_name("value") or node.child_by_field_name("left"):
            waiting.append(inner)
        else:
            waiting += parts(node)


_Place = tuple[str, str]
"""A file, and a name that it exports."""

_MOST_VISITS = 1000


class ReExports:
    """Resolves a project's re-exports, to find the public names of each declaration."""

    def __init__(
        self, declared: Mapping[str, Collection[str]], links: Mapping[str, Sequence[ImportedName]]
    ) -> None:
        self._declared = declared
        self._stars: dict[str, dict[str, None]] = {path: {} for path in declared}
        self._leads_to: dict[_Place, _Place] = {}
        self._aliases: dict[_Place, set[str]] = {}
        self.undeclared: list[tuple[str, str]] = []
        """The exports whose declarations are not among the files, as (file, text)."""

        named = []
        for path, link in ((file, link) for file in links for link in links[file]):
            target = self._resolve(path, link.module)
            if target and link.name == "*":
                self._stars[path][target] = None
            elif target and link.original != "*":
                self._leads_to[path, link.name] = target, link.original
                named.append((path, link))
            else:
                module = f' from "{link.module}"' if link.module and not target else ""
                self.undeclared.append((path, _clause(link) + module))
        for path, link in named:
            if (origin := self._origin((path, link.name))) is None:
                self.undeclared.append((path, _clause(link)))
            elif link.name != origin[1]:
                self._aliases.setdefault(origin, set()).add(link.name)

        passing = {path for path, _ in self._leads_to} | {p for p in declared if self._stars[p]}
        self._passed_on = {path for path, _ in self._leads_to.values()}.union(*self._stars.values())
        self._outermost = passing - self._passed_on

    def names(self, place: _Place) -> list[str]:
        """Return a declaration's names in the entry modules, which no other module re-exports."""
        path, own = place
        if place not in self._aliases:
            return [own]
        every = [own, *sorted(self._aliases[place])[:_MOST_ALIASES]]
        outermost = self._outermost | ({path} - self._passed_on)
        seen = (n for n in every if any(self._origin((each, n)) == place for each in outermost))
        return list(seen) or every

    def _origin(self, start: _Place) -> _Place | None:
        places, seen = [start], {start}
        for place in islice(places, _MOST_VISITS):  # It grows while it is read.
            if place[1] in self._declared[place[0]]:
                return place
            places += (each for each in self._next(place) if each not in seen)
            seen.update(self._next(place))
        return None

    def _next(self, place: _Place) -> Iterator[_Place]:
        path, name = place
        if place in self._leads_to:
            yield self._leads_to[place]
        elif name != "default":
            yield from ((target, name) for target in self._stars[path])

    def _resolve(self, path: str, specifier: str) -> str | None:
        if not specifier.startswith("."):
            return None
        base = posixpath.normpath(posixpath.join(posixpath.dirname(path), specifier))
        typed = re.sub(r"\.([cm]?)js(x?)\Z", r".\1ts\2", base)
        endings = (".ts", ".tsx", "/index.ts", "/index.tsx")
        tried = [typed, f"{typed}x", *(posixpath.normpath(base + ending) for ending in endings)]
        return next((each for each in tried if each in self._declared), None)


def _clause(link: ImportedName) -> str:
    name = link.name if link.name == link.original else f"{link.original} as {link.name}"
    return name if link.original == "*" else f"{{ {name} }}"
