"""A small model of each common family of transformers, named by its `model_type`."""

from typing import Any

from family import VOCABULARY, Draw, Family, padded_tokens, signal, together, tokens, waveform

HIDDEN = ("last_hidden_state",)
LOGITS = ("logits",)
TEXT = padded_tokens(24)
IMAGE = signal("pixel_values", 3, 64, 64)
ANSWER = tokens(10, "decoder_input_ids")

WORDS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LAYERS = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 96}
PATCHES = LAYERS | {"image_size": 64, "patch_size": 16}
GROUPED: dict[str, Any] = {"num_key_value_heads": 2, "head_dim": 16}
WINDOWS: dict[str, Any] = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS: dict[str, Any] = {"num_experts_per_tok": 2, "experts_implementation": "batched_mm"}
BOTH_HALVES = {"d_model": 64} | {
    f"{half}_{name}": value
    for half in ("encoder", "decoder")
    for name, value in (("layers", 1), ("attention_heads", 4), ("ffn_dim", 96))
}
T5 = {"d_model": 64, "d_kv": 16, "d_ff": 96, "num_layers": 2, "num_decoder_layers": 1, "num_heads": 4}
WAV2VEC = LAYERS | {
    "vocab_size": 32,
    "conv_dim": (32, 32, 32),
    "conv_kernel": (10, 3, 2),
    "conv_stride": (5, 2, 2),
    "num_conv_pos_embedding_groups": 4,
}
RESNET = {"embedding_size": 16, "hidden_sizes": [16, 32, 64, 64], "depths": [1, 1, 1, 1]}
DINO = {"model_type": "dinov2", "out_indices": [1, 2], "reshape_hidden_states": False} | PATCHES


def model(name: str, draw: Draw, outputs: tuple[str, ...], config: dict[str, Any], **more: Any) -> Family:
    return Family("transformers", name, config | more, draw, outputs, batch=2)


def encoder(name: str, **more: Any) -> Family:
    return model(name, TEXT, HIDDEN, WORDS | LAYERS, **more)


def decoder(name: str, draw: Draw = TEXT, **more: Any) -> Family:
    return model(name, draw, LOGITS, WORDS | LAYERS, use_cache=False, **more)


def translator(name: str, config: dict[str, Any], **more: Any) -> Family:
    return model(name, together(TEXT, ANSWER), LOGITS, WORDS | config, use_cache=False, **more)


def vision(name: str, outputs: tuple[str, ...] = HIDDEN, **more: Any) -> Family:
    return model(name, IMAGE, outputs, PATCHES, **more)


def text_and_image(name: str) -> Family:
    halves = {"text_config": WORDS | LAYERS, "vision_config": PATCHES}
    return model(name, together(TEXT, IMAGE), ("text_embeds", "image_embeds"), halves)


def speech(name: str, **more: Any) -> Family:
    return model(name, waveform(800), LOGITS, WAV2VEC, **more)


TRANSFORMERS = {
    # Text encoders
    "albert": encoder("AlbertModel", embedding_size=32),
    "bert": encoder("BertModel"),
    "convbert": encoder("ConvBertModel", embedding_size=64),
    "deberta_v2": encoder("DebertaV2Model", relative_attention=True, pos_att_type=["p2c", "c2p"], position_buckets=16),
    "distilbert": encoder("DistilBertModel", hidden_dim=96),
    "electra": encoder("ElectraModel", embedding_size=32),
    "esm": encoder("EsmModel", position_embedding_type="rotary"),
    "mobilebert": encoder("MobileBertModel", embedding_size=32, intra_bottleneck_size=32, num_feedforward_networks=2),
    "modernbert": encoder("ModernBertModel", local_attention=26, cls_token_id=1, sep_token_id=2),
    "mpnet": encoder("MPNetModel"),
    "roberta": encoder("RobertaModel"),
    "roformer": encoder("RoFormerModel"),
    "xlm_roberta": encoder("XLMRobertaModel"),
    # Decoders
    "bloom": decoder("BloomForCausalLM"),
    "cohere": decoder("CohereForCausalLM", **GROUPED),
    "falcon": decoder("FalconForCausalLM"),
    "gemma": decoder("GemmaForCausalLM", **GROUPED),
    "gemma2": decoder("Gemma2ForCausalLM", query_pre_attn_scalar=16, **GROUPED, **WINDOWS),
    "gemma3": decoder("Gemma3ForCausalLM", query_pre_attn_scalar=16, **GROUPED, **WINDOWS),
    "gpt2": decoder("GPT2LMHeadModel"),
    "gpt_bigcode": decoder("GPTBigCodeForCausalLM"),
    "gpt_neo": decoder("GPTNeoForCausalLM", attention_types=[[["global", "local"], 1]], window_size=8),
    "gpt_neox": decoder("GPTNeoXForCausalLM"),
    "gptj": decoder("GPTJForCausalLM", rotary_dim=8),
    "granite": decoder("GraniteForCausalLM", attention_multiplier=0.25, residual_multiplier=0.5, **GROUPED),
    "llama": decoder("LlamaForCausalLM", **GROUPED),
    "llama_left_padded": decoder("LlamaForCausalLM", padded_tokens(24, left=True), **GROUPED),
    "mistral": decoder("MistralForCausalLM", sliding_window=8, **GROUPED),
    "mixtral": decoder("MixtralForCausalLM", num_local_experts=4, **GROUPED, **EXPERTS),
    "mpt": decoder("MptForCausalLM"),
    "olmo2": decoder("Olmo2ForCausalLM", **GROUPED),
    "opt": decoder("OPTForCausalLM", ffn_dim=96, word_embed_proj_dim=32),
    "phi": decoder("PhiForCausalLM"),
    "phi3": decoder("Phi3ForCausalLM", **GROUPED),
    "qwen2": decoder("Qwen2ForCausalLM", **GROUPED),
    "qwen3": decoder("Qwen3ForCausalLM", **GROUPED),
    "stablelm": decoder("StableLmForCausalLM", **GROUPED),
    "starcoder2": decoder("Starcoder2ForCausalLM", **GROUPED),
    # Encoder-decoders
    "bart": translator("BartForConditionalGeneration", BOTH_HALVES),
    "m2m_100": translator("M2M100ForConditionalGeneration", BOTH_HALVES),
    "marian": translator("MarianMTModel", BOTH_HALVES, decoder_vocab_size=VOCABULARY, decoder_start_token_id=0),
    "mbart": translator("MBartForConditionalGeneration", BOTH_HALVES),
    "mt5": translator("MT5ForConditionalGeneration", T5),
    "pegasus": translator("PegasusForConditionalGeneration", BOTH_HALVES),
    "t5": translator("T5ForConditionalGeneration", T5),
    # Vision
    "clip": text_and_image("CLIPModel"),
    "depth_anything": model(
        "DepthAnythingForDepthEstimation",
        IMAGE,
        ("predicted_depth",),
        {"backbone_config": DINO, "patch_size": 16, "reassemble_hidden_size": 64, "fusion_hidden_size": 16},
        neck_hidden_sizes=[16, 32],
        reassemble_factors=[2, 0.5],
    ),
    "detr": model(
        "DetrForObjectDetection",
        signal("pixel_values", 3, 96, 128),
        ("logits", "encoder_last_hidden_state"),
        BOTH_HALVES,
        backbone_config={"model_type": "resnet", "out_features": ["stage4"]} | RESNET,
        num_queries=10,
    ),
    "dinov2": vision("Dinov2Model", image_size=96),
    "segformer": model(
        "SegformerForSemanticSegmentation",
        IMAGE,
        LOGITS,
        {"depths": [1, 1, 1, 1], "hidden_sizes": [16, 32, 40, 64], "decoder_hidden_size": 32, "num_labels": 5},
    ),
    "siglip": text_and_image("SiglipModel"),
    "swin": model(
        "SwinModel", IMAGE, HIDDEN, {"image_size": 64, "embed_dim": 16, "depths": [2, 2], "num_heads": [1, 2]}
    ),
    "swin2sr": model(
        "Swin2SRForImageSuperResolution",
        signal("pixel_values", 3, 16, 16),
        ("reconstruction",),
        {"image_size": 16, "embed_dim": 24, "depths": [2], "num_heads": [2]},
    ),
    "vit": vision("ViTModel"),
    "yolos": vision("YolosForObjectDetection", ("logits", "pred_boxes"), image_size=[96, 128], num_detection_tokens=10),
    # Audio
    "audio_spectrogram_transformer": model(
        "ASTModel", signal("input_values", 56, 36), HIDDEN, LAYERS, max_length=56, num_mel_bins=36
    ),
    "data2vec_audio": speech("Data2VecAudioForCTC", num_conv_pos_embeddings=2),
    "hubert": speech("HubertForCTC", num_conv_pos_embeddings=16, feat_extract_norm="layer", do_stable_layer_norm=True),
    "moonshine": model(
        "MoonshineForConditionalGeneration",
        together(waveform(6000), ANSWER),
        LOGITS,
        WORDS | {"hidden_size": 64, "intermediate_size": 96, "use_cache": False},
        encoder_num_hidden_layers=1,
        decoder_num_hidden_layers=1,
    ),
    "speecht5_hifigan": model(
        "SpeechT5HifiGan",
        signal("spectrogram", 12, 80),
        ("waveform",),
        {"upsample_initial_channel": 32, "upsample_rates": [4, 4], "upsample_kernel_sizes": [8, 8]},
        resblock_kernel_sizes=[3, 7],
        resblock_dilation_sizes=[[1, 3], [1, 5]],
    ),
    "wav2vec2": speech("Wav2Vec2ForCTC", num_conv_pos_embeddings=16),
    "wav2vec2_conformer": speech("Wav2Vec2ConformerForCTC", num_conv_pos_embeddings=16, max_source_positions=64),
    "wavlm": speech("WavLMForCTC", num_conv_pos_embeddings=16),
    "whisper": model(
        "WhisperForConditionalGeneration",
        together(signal("input_features", 80, 60), ANSWER),
        LOGITS,
        WORDS | BOTH_HALVES,
        max_source_positions=30,
        decoder_start_token_id=1,
        use_cache=False,
    ),
}
