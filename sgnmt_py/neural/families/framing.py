"""Each family's tokenisers, and the tokens that it puts around a sentence to say what to translate into what."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from sgnmt_py.errors import SetupError
from sgnmt_py.neural.families import languages
from sgnmt_py.neural.families.folder import Settings, family_of
from sgnmt_py.neural.families.pairs import NO_PREFIX, Pair, choose_task, choose_tokens, declared_tasks
from sgnmt_py.neural.families.tokenisers import (
    Tokeniser,
    numbered,
    read_byte_pairs,
    read_ids,
    read_sentencepiece,
    read_tokenizer_json,
)
from sgnmt_py.vocabulary import END

_MADLAD_LANGUAGE = r"<2([a-z]{2,3}(?:_\w+)?)>"
_MADLAD_TAG = re.compile(r"<2\w*>")  # others name scripts, regions and tasks


@dataclass(frozen=True)
class Framing:
    """The encoder reads `before`, the task, the sentence and `after`. The decoder starts with `decoder_start`."""

    source: Tokeniser
    target: Tokeniser
    before: tuple[int, ...]
    after: tuple[int, ...]
    decoder_start: tuple[int, ...]
    task: str = ""
    spare_rows: int = 127
    """How many more rows than pieces an embedding may have, for rounding its size up."""
    codes: Pair = (None, None)
    """The source and the target language, as the model names them. Given as options, they select this framing again."""
    characters: str = ""
    """Those that training gave a piece of their own, in the order of their rows."""

    @property
    def src_lang(self) -> str | None:
        """The ISO 639-1 code where it is known, from the options or the checkpoint's own defaults."""
        return languages.two_letter_code(self.codes[0])

    @property
    def trg_lang(self) -> str | None:
        return languages.two_letter_code(self.codes[1])


def id_of(tokeniser: Tokeniser, piece: str) -> int:
    if piece not in tokeniser.ids:
        raise SetupError(f"the model's tokeniser has no {piece}; use the tokeniser that was saved with the weights")
    return tokeniser.ids[piece]


def _tokenizer_json_or(config: Settings, name: str, read_older: Callable[[], Tokeniser]) -> Tokeniser:
    if (config.folder / "tokenizer.json").exists():
        return read_tokenizer_json(config.folder / "tokenizer.json")
    if not (config.folder / name).exists():
        raise SetupError(f"{config.folder} has no tokenizer.json or {name}; save the tokeniser beside the weights")
    return read_older()


def _language_tokens(tokeniser: Tokeniser, pattern: str) -> dict[str, int]:
    matches = filter(None, map(re.compile(pattern).fullmatch, tokeniser.ids))
    return {match[1]: tokeniser.ids[match[0]] for match in matches}


def _refuse_languages(config: Settings, src_lang: str | None, trg_lang: str | None) -> None:
    if src_lang or trg_lang:
        raise languages.UndeclaredLanguagesError(
            f"{config.folder} declares no languages to choose from; leave out --src_lang and --trg_lang"
        )


def _t5(config: Settings, options: Settings, src_lang: str | None, trg_lang: str | None) -> Framing:
    def read_older() -> Tokeniser:
        trained = read_sentencepiece(config.folder / "spiece.model")
        count = min(options.get("extra_ids", 100), config.count("vocab_size"))
        sentinels = numbered((f"<extra_id_{number}>" for number in reversed(range(count))), len(trained.ids))
        return replace(trained, ids=sentinels | trained.ids)

    pieces = _tokenizer_json_or(config, "spiece.model", read_older)
    tags = _language_tokens(pieces, _MADLAD_LANGUAGE)
    target = _without_madlad_tags(pieces) if tags else pieces
    start = config.get("decoder_start_token_id", config.get("pad_token_id", 0))
    bare = Framing(pieces, target, (), (id_of(pieces, END),), (start,))
    if trg_lang == NO_PREFIX:
        return replace(bare, codes=(src_lang, NO_PREFIX))
    if tasks := declared_tasks(config):
        pair = choose_task(tasks, src_lang, trg_lang)
        return replace(bare, task=tasks[pair], codes=pair)
    if tags:
        code = languages.choose("--trg_lang", trg_lang and trg_lang.removeprefix("<2").removesuffix(">"), tags)
        return replace(_with_tag(bare, f"<2{code}>"), codes=(src_lang, code))
    _refuse_languages(config, src_lang, trg_lang)
    return bare


def _without_madlad_tags(pieces: Tokeniser) -> Tokeniser:
    """Its tags are ordinary pieces of a source, but no part of any output."""
    controls = {piece: True for piece in pieces.ids if _MADLAD_TAG.fullmatch(piece)}
    own_ids = dict(pieces.ids)  # tokenisers that share their ids are taken to share their control tokens
    return replace(pieces, ids=own_ids, added=pieces.added | controls)


def _with_tag(framing: Framing, tag: str) -> Framing:
    """A tag that was trained as a piece follows a piece for the space before it, so the tokeniser must cut it."""
    if framing.source.added.get(tag):
        return replace(framing, before=(id_of(framing.source, tag),))
    return replace(framing, task=tag)


def _marian(config: Settings, options: Settings, src_lang: str | None, trg_lang: str | None) -> Framing:
    def own_language(option: str, wanted: str | None, key: str) -> str | None:
        own = options.get(key, "").split("+")
        if not all(map(languages.is_one_language, own)):
            return wanted
        return languages.choose(option, wanted, own) if wanted or len(own) == 1 else None

    folder = config.folder
    source_ids = read_ids(folder / "vocab.json")
    target_ids = read_ids(folder / "target_vocab.json") if options.get("separate_vocabs", False) else source_ids
    source = replace(read_sentencepiece(folder / "source.spm"), ids=source_ids)
    target = replace(read_sentencepiece(folder / "target.spm"), ids=target_ids)
    src_lang = own_language("--src_lang", src_lang, "source_lang")
    before: tuple[int, ...] = ()
    if tokens := _language_tokens(source, r">>([\w-]+)<<"):
        trg_lang = languages.choose("--trg_lang", trg_lang and trg_lang.strip("<>"), tokens)
        before = (tokens[trg_lang],)
    else:
        trg_lang = own_language("--trg_lang", trg_lang, "target_lang")
    start = config.get("decoder_start_token_id", id_of(target, "<pad>"))
    return Framing(source, target, before, (id_of(source, END),), (start,), spare_rows=0, codes=(src_lang, trg_lang))


def _bart(config: Settings, options: Settings, src_lang: str | None, trg_lang: str | None) -> Framing:
    _refuse_languages(config, src_lang, trg_lang)
    pieces = _tokenizer_json_or(config, "merges.txt", lambda: read_byte_pairs(config.folder))
    begin, end = id_of(pieces, "<s>"), id_of(pieces, END)
    # Every target that BART is trained on starts with <s>, whether or not the checkpoint says to force it.
    start = (config.get("decoder_start_token_id", end), config.get("forced_bos_token_id", begin))
    return Framing(pieces, pieces, (begin,), (end,), start)


def _mbart(config: Settings, options: Settings, src_lang: str | None, trg_lang: str | None) -> Framing:
    fifty = options.get("tokenizer_class", config.get("tokenizer_class", "")).startswith("MBart50")

    def read_older() -> Tokeniser:
        trained = read_sentencepiece(config.folder / "sentencepiece.bpe.model")
        codes = languages.MBART.split()[: None if fifty else 25]
        return replace(trained, ids=numbered(["<s>", "<pad>", END, "<unk>", *list(trained.ids)[3:], *codes, "<mask>"]))

    pieces = _tokenizer_json_or(config, "sentencepiece.bpe.model", read_older)
    tokens = _language_tokens(pieces, r"([a-z]{2}_[A-Z]{2})")
    pair = choose_tokens(config, options, tokens, src_lang, trg_lang)
    source, target = (tokens[code] for code in pair)
    end = id_of(pieces, END)
    if fifty:
        return Framing(pieces, pieces, (source,), (end,), (end, target), codes=pair)
    return Framing(pieces, pieces, (), (end, source), (target,), codes=pair)


def _m2m100(config: Settings, options: Settings, src_lang: str | None, trg_lang: str | None) -> Framing:
    if (config.folder / "vocab.json").exists() or options.get("tokenizer_class", "") == "M2M100Tokenizer":
        codes = languages.M2M100.get(options.get("language_codes", "m2m100"))
        if codes is None:
            raise options.refusal("language_codes", " or ".join(languages.M2M100))
        ids = read_ids(config.folder / "vocab.json")
        tokens = numbered(codes.split(), len(ids))
        ids |= {f"__{code}__": id_ for code, id_ in tokens.items()}
        pieces = replace(read_sentencepiece(config.folder / "sentencepiece.bpe.model"), ids=ids)
    else:
        pieces = read_tokenizer_json(config.folder / "tokenizer.json")
        tokens = _language_tokens(pieces, r"([a-z]{3}_[A-Z][a-z]{3})")
    pair = choose_tokens(config, options, tokens, src_lang, trg_lang)
    source, target = (tokens[code] for code in pair)
    end = id_of(pieces, END)
    start = (config.get("decoder_start_token_id", end), target)
    if options.get("legacy_behaviour", False):
        return Framing(pieces, pieces, (), (end, source), start, codes=pair)
    return Framing(pieces, pieces, (source,), (end,), start, codes=pair)


def read_framing(config: Settings, src_lang: str | None, trg_lang: str | None) -> Framing:
    read = {"t5": _t5, "marian": _marian, "bart": _bart, "mbart": _mbart, "m2m_100": _m2m100}
    options = Settings(config.folder, "tokenizer_config.json")
    return read[family_of(config)](config, options, src_lang, trg_lang)
