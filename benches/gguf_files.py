"""Makes GGUF files of a Llama with a byte-level tokenizer, for both Tarry and llama.cpp to run."""

import json
import subprocess
from pathlib import Path

import gguf
import safetensors.torch


def write_float16(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])

    ids = tokenizer["model"]["vocab"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, weight in safetensors.torch.load_file(folder / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:  # The features that turn together become neighbours.
            weight = weight.reshape(-1, 2, half_head, weight.shape[1]).transpose(1, 2).reshape(weight.shape)
        stored = weight.half() if weight.ndim == 2 else weight.float()
        writer.add_tensor(str(names.get_name(name, [".weight"])), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_file(folder: Path, kind: str, scratch: Path) -> Path:
    """The model as F16, Q8_0 or Q4_0. It is made once, and quantised by llama.cpp."""
    path = scratch / f"llama-{kind}.gguf"
    if not path.exists():
        draft = path.with_suffix(".draft")
        if kind == "F16":
            write_float16(folder, draft)
        else:
            source = gguf_file(folder, "F16", scratch)
            subprocess.run(["llama-quantize", source, draft, kind], check=True, capture_output=True)
        draft.rename(path)
    return path
