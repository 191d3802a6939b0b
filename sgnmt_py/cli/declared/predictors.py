"""The options that choose the predictors, and those of the predictors that are not neural."""

from sgnmt_py.cli.declared.option import Option, boolean, comma_list, file_list
from sgnmt_py.cli.values import numbers

PLUGIN = "a plug-in"
ID_SOURCE, ID_REFERENCES = "--preprocessing id", "forced (with --preprocessing id)"
LATTICE_NGRAMS = "ngramc (with no --ngramc_path)"
HIERO, HIERO_TRUSTERS = "--hiero_path", "editfst or residual (with --hiero_path)"
_LATTICES = f"fst,editfst,{LATTICE_NGRAMS}"
_LABELLED = "fst,editfst,forcedlst,kenlm,ngramc,output sfst,output fst,output ngram"
_PREDICTORS = "nmt, nlm, cmem, fst, editfst, forced, forcedlst, kenlm, ngramc, tm, residual, wc or file.py:Class"

COMBINATION = [
    Option("predictors", _PREDICTORS, comma_list, ["nmt"]),
    Option("weights predictor_weights", "one for each predictor (default: what suits each)", numbers),
    Option("config_file", "flat YAML files of these options, which the command line overrides", file_list),
]

LATTICES = [
    Option("fst_path", "%d is the line number; or one file of many lattices", needs=_LATTICES, repeats=True),
    Option("hiero_path", "make the lattices with this Hiero model", needs=f"{_LATTICES},residual", repeats=True),
    Option("hiero_pop_limit", "derivations that Hiero tries for each span", int, 200, needs=HIERO),
    Option("hiero_density", "a Hiero lattice's most arcs for each source word", int, 250, needs=HIERO),
    Option("hiero_trust", "false: foreign text is steered in full too", boolean, True, needs=HIERO_TRUSTERS),
    Option("edit_cost", "of each token by which editfst's lattice is left", float, 7.0, needs="editfst", repeats=True),
    Option("fst_push", "log gives posteriors, none minus the path cost", str, "log", "log none", "fst", True),
    Option("fst_scale", "multiplies the costs first", float, 1.0, needs=_LATTICES, repeats=True),
    Option("fst_feature_weights", "for HiFST, SLF and Kaldi costs", numbers, needs=_LATTICES, repeats=True),
    Option("use_fst_weights", "false: the lattice only restricts", boolean, True, needs="fst"),
    Option("trg_wmap wmap", "the word for each integer label", needs=f"{_LABELLED},{ID_REFERENCES}"),
    Option(
        "indexing_scheme",
        "the ids of <s> and </s> (default: 1 and 2)",
        choices="hifst blocks tf t2t fairseq",
        needs=f"{_LABELLED},{ID_SOURCE}",
    ),
]

LISTS_AND_MODELS = [
    Option("trg_test", "the references or the n-best list", needs="forced,forcedlst", repeats=True),
    Option("forced_prefix", "the references are only the start of the output", boolean, False, needs="forced"),
    Option("use_nbest_weights", "false: the list only restricts", boolean, True, needs="forcedlst"),
    Option("forcedlst_sparse_feat", "score by this feature, not by the total", needs="forcedlst", repeats=True),
    Option("lm_path", "an ARPA or KenLM binary model", needs="kenlm", repeats=True),
    Option("ngramc_path", "n-gram files, with %d (default: from --fst_path)", needs="ngramc", repeats=True),
    Option("ngramc_order", "keep only the n-grams of this order", int, needs="ngramc", repeats=True),
    Option("ngramc_clip", "false: pay every repeat, as SGNMT does", boolean, True, needs="ngramc", repeats=True),
    Option("tm_path", "a translation memory: TMX, TSV, or a file of sources", needs="tm", repeats=True),
    Option("tm_trg_path", "the translations of --tm_path's lines, if it has none", needs="tm", repeats=True),
    Option("residual_path", "a residual model from `sgnmt adapt`", needs="residual", repeats=True),
    Option("plugin_args", "a plug-in's keywords, as name=value,name=value", needs=PLUGIN, repeats=True),
]
