"""Models that run on the user's own hardware, and so cost nothing."""

from typing import Annotated

from pydantic import Field

from pinbench.spec.fields import Strict
from pinbench.spec.kit import GgufFile, HubRepository, KitRequest, Revision, Version, Weights
from pinbench.spec.shapes import Shape, provider_url_fault

LOCAL = "local:"
"""A model that is written local:NAME is the entry NAME of the campaign's `local`."""

_CONVERTER = {"gguf": "0.19.0"}


def is_local(model: str) -> bool:
    return model.startswith(LOCAL)


class LocalModel(Strict):
    """Weights that pinbench serves with llama.cpp, or the address of your own server."""

    hub: HubRepository | None = None
    """A repository on Hugging Face. Without `file`, its safetensors are converted."""
    revision: Revision = "main"
    """A commit, tag or branch of `hub`. The lock holds the commit."""
    file: GgufFile | None = None
    """A GGUF file in `hub`, or else on this machine. A relative path starts at the workspace."""
    context: int = Field(default=8192, ge=256)
    """The tokens that a request and its reply may have together."""
    llama_cpp: Version = "9222"
    """The version of conda-forge's llama.cpp."""
    url: Annotated[str, Shape(provider_url_fault)] | None = None
    """A server that you run yourself, such as Ollama or vLLM. It is sent no key of yours."""

    def kits(self, name: str) -> dict[str, KitRequest]:
        """The kits of the server and of the weights, by role. Your own server needs none."""
        if self.url:
            return {}
        weights = Weights(hub=self.hub, revision=self.revision, file=self.file)
        return {
            f"server/{name}": KitRequest(conda={"llama.cpp": self.llama_cpp}),
            f"model/{name}": KitRequest(weights=weights, pypi={} if self.file else _CONVERTER),
        }
