"""The benchmark's jobs."""

from typing import NamedTuple

from contenders import generators, host, lattices, sampling, statistical, training, translators
from contenders.decoding import (
    BEAM,
    FROM_GERMAN,
    FST_WEIGHTS,
    KENLM_WEIGHTS,
    LIST_WEIGHTS,
    NGRAMC_WEIGHTS,
    PEERS_PROMPT,
    PLUG_IN,
    TERMS,
    decoder_only,
    given_memory,
    memory,
    ours,
)
from contenders.task import Row, whole_command
from sgnmt_py.neural.training.options import MEMORIES


class Job(NamedTuple):
    summary: str
    corpus: str
    groups: list[list[Row]]
    """Each ratio is against the first row of its group."""
    sentences: int | None = None


def as_command(row: Row) -> Row:
    assert row.command
    return whole_command(f"{row.label}, as a whole command", row.command)


NMT = ours("nmt")
KENLM = [ours("nmt,kenlm", BEAM, KENLM_WEIGHTS[:2]), ours("nmt,kenlm,wc", BEAM, KENLM_WEIGHTS)]
FLOAT32 = ours("nmt", f"{BEAM} --precision float32", label="nmt in float32")
SINGLY = [translators.CTRANSLATE2_SINGLY, ours("nmt", singly=True)]
FORCED = [translators.CTRANSLATE2_FORCING, ours("nmt,forced", "")]
RESCORING = [
    translators.CTRANSLATE2_RESCORING,
    ours("nmt,forcedlst,wc", "", LIST_WEIGHTS),
    ours("nmt,fst", "--beam 12", FST_WEIGHTS),
]
DBA = [ours("nmt", "--beam 10", label="nmt, beam 10"), ours("nmt", f"--beam 10 {TERMS}", label="dba, beam 10")]
OPEN = [
    NMT,
    ours("nmt,wc", BEAM, (1, -0.25)),
    ours("nmt,ngramc,wc", BEAM, NGRAMC_WEIGHTS),
    ours("nmt,nmt"),
    ours(f"nmt,{PLUG_IN}", label="nmt with a plug-in"),
]
SEARCHES = [
    [NMT, ours("nmt", "--decoder greedy", label="greedy"), ours("nmt", f"{BEAM} {TERMS} --decoder grid", label="grid")],
    DBA,
    [
        ours("nmt,fst", f"--decoder {search}", FST_WEIGHTS, f"nmt,fst, {search}")
        for search in ("beam", "greedy", "dfs", "astar")
    ],
    [ours("fst", f"--decoder {search}", label=f"fst, {search}") for search in ("beam", "dfs", "astar")],
]
GENERATING = [generators.GENERATOR, decoder_only("nmt", f"{BEAM} {PEERS_PROMPT}")]
IN_LATTICES = [
    generators.RESCORER,
    decoder_only("nmt,fst,wc", f"{FROM_GERMAN} {PEERS_PROMPT}", "nmt,fst,wc", generators.LATTICE_WEIGHTS),
]
WITH_TERMS = [
    decoder_only("nmt, beam 10", f"{FROM_GERMAN} --beam 10"),
    decoder_only("dba, beam 10", f"{FROM_GERMAN} --beam 10 {TERMS}"),
]
START_UP = [
    [translators.TRANSFORMERS_SCRIPT, as_command(NMT)],
    [whole_command("decode.py --help", lambda task: ["decode", "--help"])],
]

JOBS = {
    "news": Job("nmt beside CTranslate2", "news", [[translators.CTRANSLATE2, NMT]]),
    "single": Job("the same, a sentence at a time", "news", [SINGLY]),
    "transformers": Job("nmt beside Transformers", "news", [[translators.TRANSFORMERS, NMT]]),
    "host": Job("the host's CPU time on the GPU path, with recorded answers", "news", host.GROUPS),
    "float32": Job("what 8 or 16 bits gain", "news", [[FLOAT32, NMT]]),
    "forced": Job("scoring references, beside CTranslate2", "news", [FORCED]),
    "sampling": Job("64 samples of each sentence, beside CTranslate2", "news", [sampling.ROWS]),
    "rescoring": Job("lattices and lists, beside CTranslate2's rescoring", "captions", [RESCORING]),
    "llm": Job("a decoder-only model beside CTranslate2; needs --length", "news", [GENERATING]),
    "llm-lattices": Job("the same in lattices, beside rescoring; needs --lattices", "german-captions", [IN_LATTICES]),
    "llm-terms": Job("the same with five required words, beside plain search", "german-captions", [WITH_TERMS]),
    "overhead": Job("dba, kenlm and cmem beside plain search", "captions", [DBA, [NMT, *KENLM, given_memory()]]),
    "open": Job("the other predictors of open search", "captions", [OPEN]),
    "memories": Job("each kind of constraint memory", "captions", [[NMT, *map(memory, MEMORIES)]]),
    "searches": Job("each search", "captions", SEARCHES),
    "start-up": Job("a whole command for one sentence, beside Transformers", "news", START_UP, sentences=1),
    "lattice-api": Job("lattice operations in memory, beside pynini", "captions", lattices.OPERATIONS),
    "lattice": Job("each command of sgnmt lattice, beside pynini", "captions", lattices.COMMANDS),
    "lm": Job("n-gram queries beside KenLM, and sgnmt lm train", "training", statistical.LANGUAGE_MODELS),
    "hiero-training": Job("each stage of sgnmt hiero train", "training", statistical.HIERO_TRAINING),
    "hiero": Job("each stage of Hiero's decoding, and tuning", "captions", statistical.HIERO_DECODING),
    "training": Job("an epoch of sgnmt train, beside Transformers", "training", [training.TRAINING], sentences=1000),
}
