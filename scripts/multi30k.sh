#!/bin/sh
# From raw Multi30k to the comparison of n-best rescoring with lattice search:
#
#     scripts/multi30k.sh DATA OUT [LANGUAGE ...]
#
# DATA/multi30k holds train, val and test_2016_flickr, each as .en, .de and .fr. The languages default to de and fr.
# The report is OUT/LANGUAGE/report/index.html, and OUT/LANGUAGE/chosen.txt names the row that was best on val.
# A step that has finished is not run again.
set -eu
[ $# -ge 2 ] || { echo "usage: $0 DATA OUT [LANGUAGE ...]" >&2; exit 2; }
data=$1/multi30k
root=$2
shift 2
[ $# -gt 0 ] || set -- de fr

step() {
    finished=$out/.$1.finished
    shift
    if [ ! -e "$finished" ]; then
        sgnmt "$@"
        touch "$finished"
    fi
}

# A step that decodes one set and has its references.
experiment() {
    name=$1 set=$2
    shift 2
    step "$name" "$@" --src_lang en --trg_lang "$language" --src_test "$data/$set.en" --ref "$data/$set.$language" \
        --fst_path "$out/$set/%d.fst.gz" --trg_wmap "$out/$set/wmap"
}

for language in "$@"; do
    out=$root/$language
    mkdir -p "$out"
    step hiero hiero train --src "$data/train.en" --trg "$data/train.$language" --src_lang en --trg_lang "$language" \
        --dev_src "$data/val.en" --dev_trg "$data/val.$language" --rounds 3 --out "$out/hiero"
    step lm lm train --text "$data/train.$language" --lang "$language" --out "$out/lm.arpa.gz"
    for set in val test_2016_flickr; do
        step "$set" hiero lattices --model "$out/hiero" --src_test "$data/$set.en" --out "$out/$set"
    done

    hard="$out/lattice search.yaml" both="$out/lattice search + n-grams.yaml" soft="$out/soft lattice + LM.yaml"
    experiment hard val tune --predictors nmt,fst,wc --weights 1,1.5,0 --rounds 2 --out "$hard"
    experiment both val tune --predictors nmt,fst,ngramc,wc --weights 1,1.2,0.4,0 --fst_scale2 0.5 --rounds 2 \
        --out "$both"
    experiment soft val tune --predictors nmt,ngramc,kenlm,wc --weights 1,1.2,0.3,-0.4 --fst_scale 0.5 --rounds 1 \
        --lm_path "$out/lm.arpa.gz" --out "$soft"
    # A tuned file begins with "# bleu went from A to B".
    for file in "$hard" "$both" "$soft"; do
        echo "$(head -n 1 "$file" | cut -d ' ' -f 7) $(basename "$file" .yaml)"
    done | LC_ALL=C sort -rn | head -n 1 > "$out/chosen.txt"

    experiment report test_2016_flickr compare --config_file "$hard" --also "$both" --also "$soft" \
        --sizes 10,100,1000 --beams 4 --out "$out/report"
    echo "en-$language, the best BLEU on val: $(cat "$out/chosen.txt")"
done
