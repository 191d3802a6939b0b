"""What to use in place of the options and predictors of SGNMT that we do not have."""

import difflib
import re
from collections.abc import Iterable

_CHECKPOINT = "give a Hugging Face checkpoint to the nmt predictor as --nmt_path"
_OWN_TOKENISER = "give raw text, which the model's own tokeniser splits"
_BRIDGED = "words are matched to the model's subwords automatically; give the labels' words as --trg_wmap"
_PLUGIN = "write it as a plug-in, starting from predictors/length_model.py"

_OPTIONS = {
    "t2t_.*|fairseq_.*|nmt_config|nmt_engine|nmt_model_selector|nizza_.*|pred_..._vocab_size": _CHECKPOINT,
    "src_wmap|bpe_codes": _OWN_TOKENISER,
    "..._idxmap|word2char_map|fsttok_.*": _BRIDGED,
    "normalize_fst_weights": "use --fst_push log, the default, which gives true posteriors",
    "fst_to_log": "lattice weights are always costs; use --fst_push none with a negative weight for scores",
    "fst_skip_bos_weight": "start and final weights always count; leave it out",
    "fst_unk_id|forcedlst_match_unk": "words keep their spelling, so nothing needs to stand for UNK; leave it out",
    "negative_wc|wc_word": "wc scores -1 for each token; give it a negative weight for a bonus",
    "remove_eos": "the end token is never printed; leave it out",
    "sub_beam": "pruning is exact on the combined score; use --beam alone",
    "heuristic.*|cache_heuristic_estimates|pure_heuristic_scores": "astar and dfs use each predictor's own bound",
    "min_score|score_lower_bounds_file": "dfs and astar find their own bounds; filter the jsonl output by score",
    "gnmt_alpha|gnmt_beta": "use --combination_scheme length_norm, or the wc predictor",
    "per_sentence_predictor_weights": "decode each --range with its own --weights",
    "ignore_sanity_checks": "set-up errors cannot be ignored; leave it out",
    "single_cpu_thread": "use --threads 1",
    "srilm_.*": "give an ARPA file to the kenlm predictor as --lm_path",
    "nplm_.*": "give a Hugging Face checkpoint to the nlm predictor as --nlm_path",
    "rtn_path|.*_rtn_weights|minimize_rtns": "expand the networks with fstreplace, and use the fst predictor",
    "altsrc_test|interpolation_.*|unk_count_lambdas|forced_spurious|ngramc_discount_factor": _PLUGIN,
}
_VALUES = {
    "decoder (simpledfs|restarting|simplelendfs)": "use dfs",
    "decoder (.+beam|flip|bucket|bigramgreedy)": "use beam, or mbr",
    "combination_scheme bayesian.*": "use sum, with weights from sgnmt tune",
    "closed_vocabulary_normalization non_zero": "use none",
    "input_method shell": "use stdin, which answers each line at once",
    "(pre|post)processing (char|bpe|bpe@@)": f"leave it out, and {_OWN_TOKENISER}",
    "postprocessing wmap": "use word",
}
_PREDICTORS = {
    "t2t|fairseq|.*t2t|nizza|lexnizza": _CHECKPOINT,
    "nfst": "use fst, which reads epsilons and repeated labels",
    "rtn": "expand the networks with fstreplace, and use fst",
    "srilm": "use kenlm with an ARPA file",
    "nplm": "use nlm with a Hugging Face checkpoint",
    "(idxmap|word2char|fsttok)_.*": f"drop the wrapper: {_BRIDGED}",
    "bow|bowsearch": "require the words with --constraints",
    "altsrc_.*|unkc|length|extlength|lrhiero|osm|forcedosm|bracket": _PLUGIN,
    "(rank|glue|maskvocab|skipvocab|ngramize|weightnt|parse|unkvocab)_.*": _PLUGIN,
}


def explain_value(name: str, value: str) -> str | None:
    """The remedy for a value of SGNMT's that an option of ours does not take."""
    return next((remedy for pattern, remedy in _VALUES.items() if re.fullmatch(pattern, f"{name} {value}")), None)


def explain_option(word: str, known: Iterable[str]) -> str:
    flag = word.partition("=")[0]
    if not flag.startswith("-"):
        return f"{word!r} belongs to no option; separate a list's items by commas, without spaces"
    name = flag.lstrip("-").replace("-", "_").rstrip("0123456789")
    return _explain(f"option {flag}", name, _OPTIONS, known) or f"there is no option {flag}"


def explain_predictor(name: str, known: Iterable[str]) -> str:
    fallback = f"there is no predictor {name!r}; choose from {', '.join(known)}, or give file.py:Class"
    return _explain(f"predictor {name}", name, _PREDICTORS, known) or fallback


def _explain(what: str, name: str, advice: dict[str, str], known: Iterable[str]) -> str | None:
    for pattern, remedy in advice.items():
        if re.fullmatch(pattern, name):
            return f"SGNMT's {what} is not supported: {remedy}"
    close = difflib.get_close_matches(name.lower(), list(known), 1, 0.75)
    return f"there is no {what}; did you mean {close[0]}?" if close else None
