"""The options of search."""

from sgnmt_py.cli.declared.option import Option, boolean

SEARCH = [
    Option(
        "decoder",
        "default: beam; dba if constrained; dfs in lists",
        choices="beam greedy dfs astar grid dba sampling mbr",
    ),
    Option("beam", "default: 4; 12 in a lattice; 10 for dba. For grid it is each bank's", int),
    Option("nbest", "translations or samples for each sentence; 0 is all that are found", int, 1),
    Option("combination_scheme", "default: length_norm in neural beams, else sum", choices="sum length_norm"),
    Option("early_stopping", "drop what cannot enter the n-best list", boolean, True),
    Option("hypo_recombination", "keep only the best hypothesis in each state", boolean, False),
    Option("search_rules", "additions to the published search: all, none, or names, as in all,-name", str, "all"),
    Option("max_len_factor", "the most tokens for a source token, plus 10 (default: 2, or as needed)", float),
    Option("max_node_expansions", "for a sentence in dfs and astar (default: 100000; open nmt 10000)", int),
    Option("temperature", "divides the scores in sampling and MBR (default: 1; 0.8 for mbr's samples)", float),
    Option("epsilon", "never sample a token that is less likely than this (default: 0; 0.02 for mbr)", float),
    Option("top_p", "sample among the likeliest tokens that have this much probability (default: 1)", float),
    Option("seed", "of the samples (default: 0)", int),
    Option("mbr_from", "MBR's candidates (default: samples)", choices="samples beam lattice"),
    Option("mbr_size", "the number of MBR's candidates (default: 64)", int),
    Option("mbr_metric", "by which MBR chooses: chrf, bleu or file.py:function (default: chrf)"),
]
