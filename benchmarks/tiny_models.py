"""A tiny, randomly initialised model of any causal architecture in `transformers`, with no dropout."""

import re
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

VOCABULARY = 512
MOST_PARAMETERS = 40_000_000
LAYERS = 4

# Each pattern is matched against the whole name of a setting. Windows are shorter than the sweep's packed rows.
SIZES = {
    r"vocab_size|vocab_size_per_layer_input": VOCABULARY,
    r"hidden_size|d_model|n_embd|n_embed|emb_dim|embed_dim|embedding_dim|embedding_size|word_embed_proj_dim": 32,
    r"attention_hidden_size|lru_width|(in|out)put_embedding_size|out_hidden_size": 32,
    r".*intermediate_size.*|.*ffn_dim|.*ffn_hidden_size|d_inner|n_inner|d_ff|dff|dim_ff|feed_forward_size": 32,
    r"(num_|n_)(hidden_|decoder_|encoder_)?layers?|(de|en)coder_layers|depth": LAYERS,
    r"(num_|n_)(attention_|key_value_|kv_)?heads?|(num_)?(de|en)coder_attention_heads": 2,
    r"head_dim|d_head|dim_head|v_head_dim|attention_head_size|kv_channels|global_head_dim|qk_head_dim": 16,
    r"qk_rope_head_dim|qk_nope_head_dim|rotary_dim|hidden_size_per_layer_input": 8,
    r".*_lora_rank|index_head_dim": 16,
    r"index_n_heads|linear_num_(key_|value_)?heads|swa_num_(attention|key_value)_heads": 2,
    r"linear_(key_|value_)?head_dim|swa_head_dim": 16,
    r"(num_|n_|moe_num_)(local_|routed_)?experts|zero_expert_num": 4,
    r"num_experts_per_tok(en)?|moe_topk|moe_k|top_k_experts|moe_top_k": 2,
    r"n_groups?|topk_group|mamba_n_groups|mamba_ngroups|first_k_dense_replace|num_dense_layers": 1,
    r"state_size|mamba_d_state|ssm_state_size|chunk_size|mamba_chunk_size": 8,
    r"mamba_n_heads|n_mamba_heads|mamba_num_heads": 4,
    r"mamba_d_head|mamba_head_dim|mamba_headdim": 16,
    r"mamba_d_ssm": 64,
    r"sliding_window(_size)?|attention_chunk_size|attention_window_size|window_size": 24,
    r"max_position_embeddings|n_positions": 256,
    r"num_kv_shared_layers|num_nextn_predict_layers": 0,
}
_MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}}
_BLT_PART = {"hidden_size_global": 32, "num_hidden_layers": 1}
_DOTS3 = {"per_layer_config": {}, "head_dim": 16, "layer_types": ["indexed_attention"] * LAYERS}
_QWEN4 = {"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 16, "indexer_budget": 64}
_QWEN4 |= {"indexer_compress_ratio": 4, "hc_lowrank": 8}
_ZAMBA = {"attention_hidden_size": 64, "attention_head_dim": 32, "use_mamba_kernels": False, "n_mamba_heads": 2}
_ZAMBA |= {"layers_block_type": ["linear_attention", "hybrid"] * 2}
SPECIAL: dict[str, dict[str, Any]] = {
    "bailing_hybrid": {"num_expert_group": 1},
    "bamba": {"attn_layer_indices": [1, 3]},
    "blt": {"encoder_hash_byte_group_vocab": 64, "encoder_config": _BLT_PART, "decoder_config": _BLT_PART},
    "cohere_compass_text": {"rope_parameters": {"full_attention": _MROPE["rope_parameters"]}, "logit_scale": 1.0},
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}, "ffn_config": {"hidden_size": 32}},
    "deepseek_v4": {"o_groups": 2, "head_dim": 16},
    "dots1": {"n_shared_experts": 1},
    "dots3_note": {"text_config": _DOTS3, "vision_config": {"adapter_in_dim": 32, "adapter_out_dim": 32}},
    "dots3_note_text": _DOTS3,
    "granitemoehybrid": {"layer_types": ["linear_attention", "full_attention"] * 2},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "kolibri1_1": {"index_num_heads": 1, "index_layers": [1], "kv_source_layers": [0, 1, 2, 3]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "mamba2": {"num_heads": 4},
    "mimo_v2_flash": {"num_attention_heads": 4, "head_dim": 24},
    "qwen2_5_vl": {"text_config": _MROPE},
    "qwen2_vl": {"text_config": _MROPE},
    "qwen4_exp": {"text_config": _QWEN4},
    "qwen4_exp_text": _QWEN4,
    "reformer": {"is_decoder": True, "axial_pos_embds": False, "attn_layers": ["local"] * LAYERS},
    "xmod": {"default_language": "en_XX"},
    "zamba": _ZAMBA,
    "zamba2": _ZAMBA | {"mamba_headdim": 32, "hybrid_layer_ids": [1, 3]},
    "zaya": {"num_experts_per_tok": 1},
}


def architectures() -> list[str]:
    """Return every causal `model_type`, each encoder a second time as a decoder, and two vision models."""
    names = [*MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, "xlm+causal", "qwen2_vl", "qwen2_5_vl"]
    for kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        config_class = transformers.CONFIG_MAPPING[kind]
        if getattr(config_class, "is_decoder", None) is False and not getattr(
            config_class, "is_encoder_decoder", False
        ):
            names.append(f"{kind}+is_decoder")
    return sorted(names)


def tiny_settings(config: Any) -> dict[str, Any]:
    """Return the settings that shrink a default config."""
    settings: dict[str, Any] = {}
    depth = getattr(config, "num_hidden_layers", None)
    for name, value in vars(config).items():
        if isinstance(value, transformers.PreTrainedConfig):
            settings[name] = tiny_settings(value) | ({"model_type": value.model_type} if value.model_type else {})
        elif re.search("drop|jitter", name) and type(value) in (int, float):
            settings[name] = type(value)(0)
        elif re.search("token_(id|index)$", name) and type(value) is int and value >= VOCABULARY:
            settings[name] = VOCABULARY - 1 - len(settings) % 50
        elif isinstance(value, list) and len(value) == depth and depth > LAYERS:
            kinds = [kind for index, kind in enumerate(value) if kind not in value[:index]]
            settings[name] = (kinds * LAYERS)[:LAYERS]  # a layer of every kind
        elif type(value) is int or (value is None and re.search("key_value_heads|experts|^head_dim", name)):
            for pattern, size in SIZES.items():
                if re.fullmatch(pattern, name):
                    settings[name] = size
    if "qk_rope_head_dim" in settings and "head_dim" in settings:  # latent attention means its rotary part by both
        settings["head_dim"] = settings["qk_rope_head_dim"]
    return settings


def tiny_model(kind: str, **changes: Any) -> Any:
    """Build a model of this `model_type`. Raises whatever the architecture raises if the sizes do not suit it."""
    config_class = transformers.CONFIG_MAPPING[kind]
    settings = merged(merged(tiny_settings(config_class()), SPECIAL.get(kind, {})), changes)
    config = config_class(**settings)
    is_causal = kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    auto_class = transformers.AutoModelForCausalLM if is_causal else transformers.AutoModelForImageTextToText
    with torch.device("meta"):
        size = auto_class.from_config(config).num_parameters()
    if size > MOST_PARAMETERS:
        raise MemoryError(f"{size:,} parameters")
    torch.manual_seed(0)
    return auto_class.from_config(config, dtype=torch.float32).train()


def merged(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    nested = {name for name in changes if isinstance(changes[name], dict) and isinstance(settings.get(name), dict)}
    return settings | changes | {name: merged(settings[name], changes[name]) for name in nested}
