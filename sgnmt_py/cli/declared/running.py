"""The options for what goes in, what comes out, and where the work is done."""

from sgnmt_py.cli.declared.option import Option, boolean, comma_list
from sgnmt_py.cli.values import line_range

INPUT = [
    Option("src_test", "raw text, a sentence or paragraph a line, or JSON Lines (default: standard input)"),
    Option("input_format", "what the source is (default: as its name or first line shows)", choices="text jsonl"),
    Option("range", "the lines to decode, as a:b, counted from 1 with both ends included", line_range),
    Option("input_method", "dummy decodes --range with no source", choices="file stdin dummy"),
    Option("preprocessing", "id: the source and references are token ids", default="word", choices="word id"),
    Option("split_sentences", "translate a line sentence by sentence, and retry what is too short", boolean, True),
    Option("copy", "copy placeholders, tags, addresses, paths and emoji unchanged", boolean, True),
    Option("copy_patterns", "a file of regular expressions, one to a line, for more to copy"),
]

CORES = [
    Option("threads n_cpu_threads", "cores to use, by each worker if there are any (default: all)", int),
    Option("batch_size", "the most sentences in flight", int),
    Option("workers", "work in this many Ray actors, each with a group of cores, and a GPU for nmt", int),
    Option("ray_address", "a running Ray cluster, or auto (default: start one for this machine only)"),
]

OUTPUT = [
    Option("outputs", "text, nbest, jsonl, sfst, fst, ngram, timecsv", comma_list, ["text"]),
    Option("output_path", "%s is the format (default: standard output, or sgnmt-out.%s for several files)"),
    Option("resume", "go on from where the same command was stopped", boolean, False),
    Option("postprocessing", "running text, a lattice's words, or token ids", str, "text", "text word id"),
    Option("min_ngram_order", "in the ngram output", int, 1, needs="output ngram"),
    Option("max_ngram_order", "in the ngram output", int, 4, needs="output ngram"),
    Option("verbosity", "warn and error hide progress and closing line", str, "info", "debug info warn error"),
]
