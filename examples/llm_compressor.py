"""Quantize a model to 4 bits with llm-compressor's GPTQ, calibrated by litfeed.

llm-compressor 0.15 pins transformers to 5.21, which is older than litfeed requires. Install it second, and expect a
warning from pip.

pip install . && pip install llmcompressor
python examples/llm_compressor.py --tiny
"""

import argparse

import transformers
from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import GPTQModifier

from litfeed import CalibrationDataModule


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--source", default="configs/samples/chat.jsonl")
    parser.add_argument("--num-samples", type=int, default=16)
    parser.add_argument("--tiny", action="store_true", help="Use two small layers of random weights.")
    parser.add_argument("--output", help="A folder for the quantized model.")
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    if options.tiny:
        config = transformers.AutoConfig.from_pretrained(options.model, num_hidden_layers=2, intermediate_size=128)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype="float32")
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(options.model)

    data = CalibrationDataModule(options.source, tokenizer, num_samples=options.num_samples, max_length=512)
    weights = {"num_bits": 4, "strategy": "channel"}
    recipe = GPTQModifier(config_groups={"linear": {"targets": ["Linear"], "weights": weights}}, ignore=["lm_head"])
    oneshot(model=model, processor=tokenizer, dataset=data.loader(), recipe=recipe, output_dir=options.output)

    quantized = sum(hasattr(layer, "weight_scale") for layer in model.modules())
    print(f"Quantized {quantized} layers on {len(data.split('train'))} examples.")


if __name__ == "__main__":
    main()
