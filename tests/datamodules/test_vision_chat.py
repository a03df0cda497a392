import base64
import functools
import os
from pathlib import Path

import pytest
import torch
import transformers
from PIL import Image

from litfeed import DataError
from litfeed.collators import PaddingCollator
from litfeed.datamodules.vision_chat import VisionChatDataModule
from litfeed.models.vision_lm import VisionLM
from litfeed.samplers import PackingSampler
from tests.helpers import chat, examples, tiny_tokenizer, trained_text, trainer, write_jsonl

SMOL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}:{% for part in m.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}"
)
PICTURE = "<image>" * 4


@functools.cache
def llava():
    """Its template writes no BOS, and its tokenizer adds one."""
    tokenizer = tiny_tokenizer(sentencepiece=True, template=None, control=("<|im_start|>", "<|im_end|>", "<image>"))
    images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 8}, crop_size=8)
    return transformers.LlavaProcessor(images, tokenizer, patch_size=4, chat_template=TEMPLATE)


def tiny_llava():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    settings = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(image_size=8, patch_size=4, **sizes),
        text_config=transformers.LlamaConfig(vocab_size=700, **sizes),
        image_token_index=llava().image_token_id,
        vision_feature_layer=-1,
    )
    torch.manual_seed(0)
    return transformers.LlavaForConditionalGeneration(settings)


@pytest.fixture(autouse=True)
def _pictures(_own_folders):
    Path("data").mkdir()
    Image.new("RGB", (40, 12), "red").save("data/red.png")
    Image.effect_noise((30, 50), 60).save("data/grey.jpg")


def module(*rows, tokenizer=None, **options):
    return VisionChatDataModule(write_jsonl("data/chats.jsonl", rows), tokenizer or llava(), **options)


def asks(*parts):
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"role": "user", "content": content}


def answers(text):
    return asks(text) | {"role": "assistant"}


def picture(name):
    return {"type": "image", "path": f"data/{name}"}


ROW = {"messages": chat("<image>What?", "Red", "And<image>?", "Grey"), "images": ["red.png", "grey.jpg"]}
PARTS = [asks(picture("red.png"), "What?"), answers("Red"), asks("And", picture("grey.jpg"), "?"), answers("Grey")]


@pytest.mark.parametrize("name", ["llava", SMOL_VLM])
def test_a_batch_is_what_the_processor_gives(name):
    sizing = {"size": {"longest_edge": 96}, "max_image_size": {"longest_edge": 32}} if name == SMOL_VLM else {}
    data = module(ROW, tokenizer=name if sizing else None, image_kwargs=sizing)
    [batch], processor = data.loader(), data.engine.processor
    options = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
    expected = processor.apply_chat_template(PARTS, processor_kwargs={"images_kwargs": sizing}, **options)
    width = batch["input_ids"].shape[1]
    assert processor.decode(expected["input_ids"][0, width:]).strip() == ""
    assert data.split("train").lengths.tolist() == [width]
    for key, value in expected.items():
        assert batch[key].equal(value[:, :width] if key in ("input_ids", "attention_mask") else value)
    stop = "<end_of_utterance>" if sizing else "<|im_end|>"
    assert [text.strip() for text in trained_text(examples(data)[0], processor)] == [f"Red{stop}", f"Grey{stop}"]


def test_every_way_to_give_an_image_gives_the_same_batch():
    content = Path("data/red.png").read_bytes()
    url = "data:image/png;base64," + base64.b64encode(content).decode()
    marked, plain = chat("<image>What?", "Red"), chat("What?", "Red")
    rows = [
        {"messages": marked, "images": ["data/red.png"]},
        {"messages": marked, "image": Path("data/red.png").absolute().as_uri()},
        {"messages": plain, "image": content},
        {"messages": marked, "images": [{"bytes": content, "path": "elsewhere.png"}]},
        {"messages": marked, "images": [Image.open("data/red.png")]},
        {"messages": [asks({"type": "image", "text": None}, "What?"), answers("Red")], "images": [url]},
        {"messages": [asks({"type": "image_url", "image_url": {"url": url}}, "What?"), answers("Red")]},
    ]
    [batch] = VisionChatDataModule(rows, llava()).loader()
    expected = f"<s><|im_start|>user:{PICTURE}What?<|im_end|><|im_start|>assistant:Red<|im_end|>"
    assert llava().batch_decode(batch["input_ids"]) == [expected] * len(rows)
    assert len(batch["pixel_values"]) == len(rows) and (batch["pixel_values"] == batch["pixel_values"][0]).all()


def test_a_cut_chat_loses_the_images_of_the_turns_that_went():
    whole = len(examples(module(ROW))[0]["input_ids"])
    [batch] = module(ROW, max_length=whole - 1, collator=PaddingCollator(multiple_of=64)).loader()
    assert batch["input_ids"].shape == (1, 64) and len(batch["pixel_values"]) == 1
    assert llava().decode(batch["input_ids"][0]).count("<image>") == 4


def test_a_marker_typed_beside_image_parts_stays_text():
    [batch] = module({"messages": [asks(picture("red.png"), "Is <image> a tag?"), answers("Yes")]}).loader()
    assert (batch["input_ids"] == llava().image_token_id).sum() == 4
    assert "Is <image> a tag?" in llava().decode(batch["input_ids"][0])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"images": ["red.png", "gone.png"]}, 'image "gone.png" is missing'),
        ({"images": ["red.png", "half.jpg"]}, "half.jpg.* cannot be read"),
        ({"images": ["red.png", "chats.jsonl"]}, "no known format"),
        ({"images": ["red.png", "https://example.invalid/a.png"]}, "is a URL"),
        ({"images": ["red.png", 7]}, "an image is 7"),
        ({"images": ["red.png"]}, "places for 2 images, and the row lists 1"),
        ({"images": None}, "places for 2 images, and the row lists 0"),
        ({"messages": [asks({"type": "video"}), answers("No")]}, 'type "video"'),
    ],
)
def test_a_bad_image_fails_in_prepare_data(change, cause):
    Path("data/half.jpg").write_bytes(Path("data/grey.jpg").read_bytes()[:-200])
    with pytest.raises(DataError, match=f"chats.jsonl, line 2: .*{cause}"):
        module(ROW, ROW | change).prepare_data()


def test_a_warm_cache_notices_what_became_of_an_image():
    module(ROW).prepare_data()
    os.utime("data/red.png", (0, 0))
    module(ROW).prepare_data()
    Image.new("RGB", (40, 12), "blue").save("data/red.png")
    with pytest.raises(DataError, match=r"line 1: .*red.png.* has changed"):
        module(ROW).prepare_data()
    module(ROW, rebuild=True).prepare_data()
    Path("data/grey.jpg").unlink()
    with pytest.raises(DataError, match=r"grey.jpg.* has gone missing"):
        module(ROW).prepare_data()


def test_the_cache_holds_no_pixels():
    Image.effect_noise((400, 400), 60).save("data/red.png")
    module(ROW).prepare_data()
    assert sum(path.stat().st_size for path in Path("cache").rglob("*") if path.is_file()) < 10_000


def test_what_cannot_work_is_refused():
    with pytest.raises(DataError, match="Give the processor"):
        module(ROW, tokenizer=tiny_tokenizer()).prepare_data()
    with pytest.raises(DataError, match="cannot be packed"):
        module(ROW, sampler=PackingSampler())
    with pytest.raises(DataError, match="stands 0 times"):
        module(ROW, chat_template=TEMPLATE.replace("<image>", "")).prepare_data()


def test_the_model_trains_and_generates_on_chats_with_and_without_images():
    model = VisionLM(tiny_llava(), learning_rate=0.02, max_new_tokens=2)
    rows = [ROW, {"messages": chat("When?", "Now")}, {"messages": chat("Why?", "So")}]
    data = module(*rows, val_source="data/chats.jsonl", batch_size=2, num_workers=1)
    before = trainer().validate(model, data, verbose=False)[0]["val_loss"]
    trainer(max_steps=6, limit_val_batches=0).fit(model, data)
    assert trainer().validate(model, data, verbose=False)[0]["val_loss"] < before - 0.5
    assert sorted(row["row_id"] for batch in trainer().predict(model, data) for row in batch) == [0, 1, 2]


def test_rows_to_predict_on_may_keep_their_answer_in_a_column():
    row = {"messages": chat("<image>What?"), "images": ["red.png"]}
    expected = examples(module(row), "predict")
    assert examples(module(row | {"answer": "Red"}), "predict") == expected


def test_paligemmas_processor_is_refused():
    images = transformers.SiglipImageProcessorPil(size={"height": 8, "width": 8})
    images.image_seq_length = 4
    processor = transformers.PaliGemmaProcessor(images, tiny_tokenizer(template=None))
    for template in (None, TEMPLATE):
        with pytest.raises(DataError, match="PaliGemmaProcessor makes its own labels"):
            module(ROW, tokenizer=processor, chat_template=template).prepare_data()


@pytest.mark.parametrize("key", ["labels", "position_ids", "image_mask"])
def test_a_processor_that_makes_another_value_for_each_token_is_refused(key):
    class Adding(transformers.LlavaProcessor):
        def __call__(self, *args, **kwargs):
            output = super().__call__(*args, **kwargs)
            return {**output, key: output["input_ids"]}

    processor = Adding(llava().image_processor, llava().tokenizer, patch_size=4, chat_template=TEMPLATE)
    with pytest.raises(DataError, match=f"makes its own {key}"):
        module(ROW, tokenizer=processor).prepare_data()


def test_a_processor_does_not_overwrite_a_kept_column():
    data = module(ROW | {"pixel_values": 7}, keep_columns=["pixel_values"], ignore_columns=["pixel_values"])
    with pytest.raises(DataError, match='gives "pixel_values", which the batch has already'):
        list(data.loader())
