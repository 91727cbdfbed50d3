"""Converts a SmolLM2 model's safetensors into a GGUF file with 8-bit weights (Q8_0).

Usage: convert.py FOLDER OUTPUT. This file is handed to the toolchain's Python in a sandbox, so it
imports nothing of pinbench. When a change alters the output, raise `CONVERSION` in locked.py.
"""

import json
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


def read_tensors(path: Path) -> Iterator[tuple[str, Any]]:
    """Each tensor of a safetensors file, in float32."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        data_starts = file.tell()
        for name, entry in sorted(header.items()):
            start, end = entry["data_offsets"]
            file.seek(data_starts + start)
            values: Any = np.frombuffer(file.read(end - start), _STORED_AS[entry["dtype"]])
            if entry["dtype"] == "BF16":  # It is the upper half of a float32.
                values = (values.astype(np.uint32) << 16).view(np.float32)
            yield name, values.astype(np.float32, copy=False).reshape(entry["shape"])


def interleaved(matrix: Any, heads: int) -> Any:
    """The hub keeps the two halves of each head's rotary pairs apart. llama.cpp alternates them."""
    rows, columns = matrix.shape
    return matrix.reshape(heads, 2, -1, columns).transpose(0, 2, 1, 3).reshape(rows, columns)


def describe_network(writer: Any, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def describe_tokenizer(gguf: Any, writer: Any, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | added
    tokens = sorted(ids, key=ids.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if token in added else kinds.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)


def convert(folder: Path, output: Path) -> None:
    gguf = import_module("gguf")
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    describe_network(writer, config)
    describe_tokenizer(gguf, writer, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    q8 = gguf.GGMLQuantizationType.Q8_0
    for path in sorted(folder.glob("*.safetensors")):
        for hub_name, values in read_tensors(path):
            name = names.get_name(hub_name, try_suffixes=[".weight"])
            if (layer := hub_name.split(".")[-2]) in heads:
                values = interleaved(values, heads[layer])
            if values.ndim == 1:
                writer.add_tensor(name, values)
            else:
                writer.add_tensor(name, gguf.quantize(values, q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
