"""The model of a recipe: the data from which pinbench runs an Agent Client Protocol agent."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from pinbench.spec.fields import Argv, Inside, Shape, Strict, Variable, expression_fault
from pinbench.spec.kit import CondaName, NpmName, PypiName, Version

Api = Literal["anthropic", "openai", "gemini"]
Expression = Annotated[str, Shape(expression_fault, has_words=True)]


class Setup(Strict):
    """Arguments, variables and files for the agent. Several set-ups are merged, key by key."""

    args: list[str] = Field(default_factory=list)
    """More arguments for the program."""
    env: dict[Variable, JsonValue] = Field(default_factory=dict)
    """Variables. A mapping or a list is passed as JSON."""
    home: dict[Inside, JsonValue] = Field(default_factory=dict)
    """Files to write in HOME. A mapping or a list is written as JSON."""


class Tools(Strict):
    """The agent's tools by what they do, each with the argument that holds its subject."""

    shell: dict[str, str] = Field(min_length=1)
    """Tools that run a command. The scripted model uses the first that it is offered."""
    read: dict[str, str] = Field(default_factory=dict)
    search: dict[str, str] = Field(default_factory=dict)
    """Tools that search, each with the argument for the file or folder to search in."""
    edit: dict[str, str] = Field(default_factory=dict)
    """Tools that write, each with the argument for the path or the patch."""
    skill: dict[str, str] = Field(default_factory=dict)
    subagent: dict[str, str] = Field(default_factory=dict)
    """Tools that start a subagent. A later request that offers none of them is a subagent's."""
    subagent_mark: str | None = None
    """The key in an update's `_meta`, or in an object there, that marks it as a subagent's."""
    web: dict[str, str] = Field(default_factory=dict)
    mcp: str = "mcp__${SERVER}__"
    """How the names of an MCP server's tools start."""
    indirect: str | None = None
    """A tool that calls another, which its arguments `name` and `arguments` give."""
    folder: str | None = None
    """The shell's argument for the folder to run in."""
    exit_code: Expression | None = None
    """Finds the exit code in a command's result, as its group. With no match, the code is 0."""
    exit_code_field: str | None = None
    """Where the exit code is in the protocol's `rawOutput`, as keys with dots between them."""
    unfinished: Expression | None = None
    """Matches the result of a command that has no exit code yet, such as one in the background."""


class Rules(Strict):
    """A folder of rule files, each loaded always or only for some paths."""

    folder: Inside
    ending: str = ".md"
    scope: str
    """The key of a file's YAML header that limits it to some paths."""


class Loads(Strict):
    """The files of a project that the agent loads."""

    instructions: list[Inside] = Field(default_factory=lambda: ["AGENTS.md"], min_length=1)
    """Its instruction files. An arm's manual is written to the first."""
    first_only: bool = False
    """Whether it reads only the first of them that a folder has."""
    nested: bool = False
    """Whether it loads a subfolder's instruction file when it works there."""
    import_depth: int = Field(default=0, ge=0, le=20)
    """How many `@path` imports deep it follows."""
    no_imports: list[Inside] = Field(default_factory=list)
    """The instruction files in which it follows none."""
    rules: list[Rules] = Field(default_factory=list)
    skills: list[Inside] = Field(default_factory=list)
    """The folders that hold NAME/SKILL.md."""
    nested_skills: bool = False
    """Whether it also finds skills deeper in those folders."""
    skill_entry: str | None = None
    """How a request lists a skill, with $NAME, $DESCRIPTION and $PATH."""
    subagents: list[Inside] = Field(default_factory=list)
    """The folders that hold a Markdown file for each subagent."""
    settings: Inside | None = None
    """Its settings file, in JSON with or without comments."""
    names_key: str | None = None
    """The setting that gives further names of instruction files."""
    names_replace: bool = False
    """Whether those names take the place of its own."""
    patterns_key: str | None = None
    """The setting that lists patterns of further files for every request."""
    left_out: list[str] = Field(default_factory=list)
    """The settings that the campaign decides, such as the model. `init` keeps them out of arms."""
    hooks: list[str] = Field(default_factory=list)
    """The events whose hooks fire, from `hooks` in the settings, in Claude Code's format."""
    servers: Inside | None = None
    """The file with its MCP servers, if that is not the settings file."""
    servers_key: str = "mcpServers"


class Recipe(Setup):
    """How to install, start and understand an agent that speaks the Agent Client Protocol."""

    npm: NpmName | None = None
    """The agent's package on npm, which is installed at `agent.version`."""
    pypi: PypiName | None = None
    """The agent's package on PyPI, in place of `npm`."""
    conda: dict[CondaName, Version] = Field(default_factory=dict)
    """Programs that it would otherwise download, from conda-forge."""
    run: Argv
    """The command that serves the protocol on its standard input and output."""
    apis: dict[Api, Setup] = Field(min_length=1)
    """What points it at the relay, for each API that it speaks. The first is the default."""
    offline: Setup = Setup()
    """What turns its web tools off, under `network: none`."""
    effort: Setup | None = None
    """What passes on `agent.effort`. Without it, that setting is refused."""
    model: str
    """The model that `init` chooses, and the name under which the scripted model answers."""
    error: Expression | None = None
    """Matches the last piece of a message if it is an error, for an agent that reports them so."""
    tools: Tools
    loads: Loads = Loads()


class BuiltInRecipe(Recipe):
    """A recipe that comes with pinbench."""

    title: str
    version: Version
    """The version that the recipe was tested with, which `init` pins."""
