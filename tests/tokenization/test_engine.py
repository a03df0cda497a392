import random
from pathlib import Path

import mistral_common
import pytest
import tokenizers
import transformers

from litfeed import ChatDataModule, DataError, InstructionDataModule, TextDataModule
from litfeed.tokenization import Engine, EngineMismatch, encode_pairs
from tests.helpers import GPT2, SMOL, T5, TEXT, chat, examples, tiny_tokenizer, tokenizer

ODD = [
    *"\x00\x04\x16\t\n\r\x0b\x1c\x7f\x85\xa0\xad\u0301\u200b\u200d\u2028\u202e\u3000\ufeff\ufffd\ufdd0\uf8f0",
    *"aZ09'’.,-_ßİıǅﬁ½Ⅻ٣中文한ｶก🙂🏽\U000e0041\U0010ffff",
    *["  ", "\r\n", "\n\n", "'s", "'LL", "the", " tide", "1234567", "<|endoftext|>", "<|im_end|>", "</s>", "<s>", "<|"],
]


def odd_texts(count, seed=0):
    rng = random.Random(seed)

    def piece():
        code = rng.randrange(0x20, 0x1FFFF)
        return chr(code) if rng.random() < 0.2 and not 0xD800 <= code < 0xE000 else rng.choice(ODD)

    return ["".join(piece() for _ in range(rng.randrange(12))) for _ in range(count)]


def named(name):
    return tiny_tokenizer(sentencepiece=True) if name == "adds-bos" else tokenizer(name)


def large_engine(tok):
    engine = Engine(tok)
    engine.expect(10**7)
    return engine


@pytest.mark.parametrize(("name", "fast"), [(SMOL, True), (GPT2, True), ("adds-bos", None), (T5, False)])
def test_ids_equal_the_tokenizers_on_odd_unicode(name, fast):
    engine, texts = large_engine(tok := named(name)), odd_texts(4000)
    assert [ids.tolist() for ids in engine.encode(texts)] == tok(texts, add_special_tokens=False)["input_ids"]
    assert fast in (None, engine.is_fast)


def test_documents_get_the_bos_that_the_tokenizer_adds():
    tok = tiny_tokenizer(sentencepiece=True)
    texts = [text for text in odd_texts(300) if text.strip() and "s>" not in text and "<|im_" not in text]
    data = TextDataModule([{"text": text} for text in texts], tok, join=False, add_eos=False)
    assert [example["input_ids"] for example in examples(data)] == tok(texts)["input_ids"]


@pytest.mark.parametrize("name", [GPT2, "adds-bos"])
def test_a_prompt_keeps_its_own_ids_and_the_whole_decodes_to_both(name):
    tok, rng = named(name), random.Random(0)
    text = TEXT + "\n\n  é中, 'll x"
    cuts = [sorted(rng.sample(range(1, len(text)), 2)) for _ in range(300)]
    prompts, answers = [text[:a] for a, _ in cuts], [text[a:b] for a, b in cuts]
    for prompt, answer, head, tail in zip(prompts, answers, *encode_pairs(Engine(tok), prompts, answers), strict=True):
        alone, joint = (tok.encode(part, add_special_tokens=False) for part in (prompt, prompt + answer))
        assert head.tolist() == alone
        assert tok.decode([*head, *tail]) == prompt + answer
        assert joint[: len(alone)] != alone or [*head, *tail] == joint


def test_the_users_tokenizer_is_left_as_it_was():
    tok = tiny_tokenizer()
    identity = Engine(tok).identity
    tok(TEXT, truncation=True, max_length=4)
    before = tok.backend_tokenizer.to_str()
    data = InstructionDataModule([{"prompt": TEXT, "completion": " yes"}], tok)
    assert len(next(iter(data.loader()))["input_ids"][0]) > 20
    assert (tok.backend_tokenizer.to_str(), tok.pad_token, data.engine.identity) == (before, None, identity)


def test_a_class_that_encodes_in_python_is_asked_itself():
    tok = transformers.ByT5Tokenizer()
    assert large_engine(tok).encode(["hé"])[0].tolist() == tok.encode("hé", add_special_tokens=False)


class ReversesOneText(transformers.TokenizersBackend):
    """Agrees with its `tokenizer.json`, and so with a fast backend, on every text but TEXT."""

    def _convert_encoding(self, *args, **kwargs):
        columns, encodings = super()._convert_encoding(*args, **kwargs)
        if self.backend_tokenizer.decode(columns["input_ids"][0]) == TEXT:
            columns["input_ids"][0].reverse()
        return columns, encodings


def test_a_library_that_goes_wrong_midway_is_replaced_for_the_whole_build():
    tok = ReversesOneText(tokenizer_object=tiny_tokenizer().backend_tokenizer, eos_token="</s>")
    engine = large_engine(tok)
    assert engine.is_fast
    with pytest.raises(EngineMismatch):
        engine.encode([TEXT])
    data = TextDataModule([{"text": TEXT}] * 3000, tok, join=False, add_eos=False)
    assert {tuple(example["input_ids"]) for example in examples(data)} == {tuple(tok.encode(TEXT))}


def test_a_tokenizer_that_does_not_load_is_named(tmp_path):
    with pytest.raises(DataError, match="did not load"):
        Engine(tmp_path)


@pytest.mark.parametrize("sentencepiece", [False, True])
def test_a_text_that_is_encoded_in_pieces_has_the_same_ids(sentencepiece):
    tok = tiny_tokenizer(sentencepiece=sentencepiece)
    texts = ["tide", "the tide, and\nthe grey rocks  " * 75_000, "sand"]
    assert [ids.tolist() for ids in Engine(tok).encode(texts)] == tok(texts, add_special_tokens=False)["input_ids"]


def add_token(tok):
    tok.add_tokens(["<tool>"])


CHANGES = {
    "token": add_token,
    "template": lambda tok: setattr(tok, "chat_template", "Hi " + tok.chat_template),
    "eos": lambda tok: setattr(tok, "eos_token", "<s>"),
    "normalizer": lambda tok: setattr(tok.backend_tokenizer, "normalizer", tokenizers.normalizers.Lowercase()),
}


def tool_data(tok, **options):
    rows = [{"messages": chat("Use <tool>", "Yes")}], [{"prompt": "Use <tool>", "completion": " Yes"}]
    return ChatDataModule(rows[0], tok, **options), InstructionDataModule(rows[1], tok, **options)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("through", ["engine", "own object", "own object after a call"])
@pytest.mark.parametrize("used_before", [False, True])
def test_a_changed_tokenizer_is_followed_and_has_its_own_entry(change, through, used_before):
    task = int(change == "eos")
    stock, changed, tok = tiny_tokenizer(), tiny_tokenizer(), tiny_tokenizer()
    CHANGES[change](changed)
    wanted_stock, wanted = (examples(tool_data(each, cache_dir="apart")[task]) for each in (stock, changed))
    if through == "own object after a call":
        tok(TEXT, truncation=True, max_length=4)
    data = tool_data(tok)[task]
    engine = data.engine
    if used_before:
        assert examples(data) == wanted_stock
    CHANGES[change](engine.tokenizer if through == "engine" else tok)
    assert examples(data) == wanted != wanted_stock
    assert examples(tool_data(stock)[task]) == wanted_stock


def test_the_fast_backend_and_the_pad_token_follow_a_change():
    data = TextDataModule([{"text": f"{TEXT}<tool>"}] * 3000, tiny_tokenizer(), join=False, add_eos=False)
    data.prepare_data()
    tok = data.engine.tokenizer
    add_token(tok)
    tok.pad_token = "<s>"
    data.prepare_data()
    assert data.engine.is_fast and data.engine.pad_id == tok.bos_token_id
    assert examples(data)[-1]["input_ids"][-1] == tok.convert_tokens_to_ids("<tool>")


def test_mistrals_own_format_is_passed_over_for_the_tokenizer_that_has_a_template():
    tiny_tokenizer().save_pretrained("model")
    transformers.MistralConfig().save_pretrained("model")
    Path("model/tekken.json").symlink_to(Path(mistral_common.__file__).parent / "data" / "tekken_240718.json")
    rows = [{"messages": chat("Tide?", "Low.")}]
    assert examples(ChatDataModule(rows, "model")) == examples(ChatDataModule(rows, tiny_tokenizer()))
    with pytest.raises(DataError, match="mistral_format=False"):
        Engine(transformers.AutoTokenizer.from_pretrained("model"))
