"""The six memories on every family: decoding against the training forward pass, and masking against brute force."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import ENGLISH, GERMAN, LANGUAGES, tiny_model

from sgnmt_py import Cmem, Constraints, Decoder, Forced, Fst, Lattice, Nmt, Sentence, SetupError
from sgnmt_py.cli.main import main
from sgnmt_py.neural import saved
from sgnmt_py.neural.checkpoint import load_checkpoint
from sgnmt_py.neural.memory.slots import NULL_SLOT, Masking, Slots
from sgnmt_py.neural.memory.weights import GATE_HEADS, with_new_memory
from sgnmt_py.neural.nodes import step_for
from sgnmt_py.neural.training.corpus import Corpus
from sgnmt_py.neural.training.forward import TrainingKernels, token_scores
from sgnmt_py.neural.training.options import ALL_MEMORIES, MEMORIES
from sgnmt_py.predictors.contract import Job
from sgnmt_py.vocabulary import Vocabulary

SOURCES, TARGETS = [*ENGLISH[:4], "Dvořák runs."], [*GERMAN[:4], "Dvořák läuft."]
HINTS = [["Hund", "im Park"], ["Katze", "Katze", "Haus"], [], ["Buch"], ["Dvořák"]]
SENTENCES = [Sentence(source, constraints=hints) for source, hints in zip(SOURCES, HINTS, strict=True)]
# Every memory on two families, and every other family with one memory.
CASES = [(family, kind) for family in ("t5", "marian") for kind in ALL_MEMORIES]
CASES += [(family, MEMORIES[n % 6]) for n, family in enumerate(LANGUAGES) if family not in ("t5", "marian")]


@pytest.fixture(scope="module")
def with_memory(tmp_path_factory):
    """Saves a tiny model with a memory that is new, or whose weights are moved at random."""
    root = tmp_path_factory.mktemp("memories")

    def build(family, kind, moved=True):
        base, folder = root / family, root / f"{family}-{kind}-{moved}"
        if not base.exists():
            tiny_model(family, base)
        if not folder.exists():
            torch.manual_seed(0)
            description = with_new_memory(load_checkpoint(str(base), *LANGUAGES[family]).description, kind)
            for name, tensor in saved.named_tensors(description)[0].items():
                if moved and name.startswith("memory.") and not name.endswith("scale"):
                    tensor += 4 if name == "memory.integrator.bias" else 0.1 * torch.randn_like(tensor)
                    tensor -= 4 if "published" in kind and name.endswith("own_gate.bias") else 0
                    tensor *= 2 if "copy" in kind and "integrator" in name else 1
            folder.mkdir()
            src_lang, trg_lang = (language or "" for language in LANGUAGES[family])
            saved.save_model(folder, description, saved.Manifest(kind, src_lang, trg_lang), base)
        return folder

    return build


def forced_scores(model, sentences):
    results = Decoder([model, Forced(TARGETS)], threads=1).decode(sentences)
    return [np.array(result.hypotheses[0].token_scores[model.name]) for result in results]


def training_scores(folder):
    model = load_checkpoint(str(folder))
    corpus = Corpus(list(zip(SOURCES, TARGETS, strict=True)), [HINTS], model, 256)
    examples = [choices[0] for choices in corpus._examples]
    return token_scores(model, TrainingKernels(torch.device("cpu"), torch.float32), examples).numpy()


@pytest.mark.parametrize(("family", "kind"), CASES)
def test_step_by_step_scores_agree_with_the_training_forward_pass(with_memory, family, kind):
    folder = with_memory(family, kind)
    expected = training_scores(folder)
    plain = Cmem(folder, precision="float32")
    assert np.concatenate(forced_scores(plain, SENTENCES)) == pytest.approx(expected, abs=1e-3)
    effect = np.abs(np.concatenate(forced_scores(plain, SOURCES)) - expected).mean()
    error = np.abs(np.concatenate(forced_scores(Cmem(folder, precision="int8"), SENTENCES)) - expected).mean()
    assert error < 0.03 * -expected.mean()
    assert effect > error


@pytest.mark.parametrize("kind", MEMORIES)
def test_no_constraints_change_nothing_and_a_new_memory_changes_little(with_memory, kind):
    trained, new = with_memory("t5", kind), with_memory("t5", kind, moved=False)
    base = np.concatenate(forced_scores(Nmt(trained.parent / "t5", precision="float32"), SOURCES))
    assert np.concatenate(forced_scores(Cmem(trained, precision="float32"), SOURCES)) == pytest.approx(base, abs=1e-4)
    change = np.concatenate(forced_scores(Cmem(new, precision="float32"), SENTENCES)) - base
    assert np.abs(change).mean() < 0.03 * -base.mean()


def unit(vectors):
    return torch.nn.functional.rms_norm(vectors, vectors.shape[-1:])


def applied(linear, vectors):
    return torch.nn.functional.linear(vectors, linear.weight, linear.bias)


class Paper:
    """Scores of `Ein Hund Hund` with the hint `Hund`, by Transformers and the paper's equations."""

    def __init__(self, folder):
        self.model = load_checkpoint(str(folder))
        self.network = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder.parent / "marian").eval()
        vocabulary = self.model.vocabulary
        self.integrator = self.model.description.memory.integrator
        self.source = torch.tensor([vocabulary.encode_source("A dog.")])
        self.target = torch.tensor([*vocabulary.encode("Ein Hund Hund"), vocabulary.eos])
        self.inputs = torch.tensor([[*self.model.decoder_start, *self.target[:-1]]])
        self.hint = torch.tensor(vocabulary.spell("Hund"))
        self.slots = unit(self.model.description.decoder.embedding[self.hint])
        self.in_view = len(vocabulary.encode("Ein Hund"))  # steps, after which the hint is masked
        decoder = Decoder([Cmem(folder, precision="float32"), Forced(["Ein Hund Hund"])], threads=1)
        (result,) = decoder.decode([Sentence("A dog.", constraints=["Hund"])])
        self.ours = result.hypotheses[0].token_scores["cmem"]

    def states(self):
        return self.network.model(self.source, decoder_input_ids=self.inputs).last_hidden_state[0]

    def probabilities(self, states):
        logits = applied(self.model.description.output, states)
        logits[:, list(self.model.description.outside_softmax)] = -torch.inf
        return logits.softmax(1)

    def check(self, probabilities):
        expected = probabilities.gather(1, self.target[:, None])[:, 0].log()
        assert self.ours == pytest.approx(expected.tolist(), abs=1e-3)


@torch.no_grad()
def test_the_published_gate_is_equation_5(with_memory):
    paper = Paper(with_memory("marian", "published-shallow-gate"))
    gate, states = paper.integrator, paper.states()
    keys, values = applied(gate.keys_values, paper.slots).unflatten(1, (2, GATE_HEADS, -1)).permute(1, 2, 0, 3)
    queries = applied(gate.queries, unit(states)).unflatten(1, (GATE_HEADS, -1)).transpose(0, 1)
    read = torch.nn.functional.scaled_dot_product_attention(queries, keys, values).transpose(0, 1).flatten(1)
    read[paper.in_view :] = 0
    kept = (applied(gate.own_gate, unit(states)) + applied(gate.read_gate, read)).sigmoid()
    paper.check(paper.probabilities(kept * states + (1 - kept) * applied(gate.leave, read) * gate.scale))


@torch.no_grad()
def test_the_published_copy_is_equation_7(with_memory):
    paper = Paper(with_memory("marian", "published-shallow-copy"))
    copy, states = paper.integrator, paper.states()
    queries = applied(copy.queries, unit(states)).chunk(2, 1)
    keys = applied(copy.keys, paper.slots).chunk(2, 1)
    attention = (queries[0] @ keys[0].T / 8).softmax(1)
    copying = ((attention * (queries[1] @ keys[1].T / 8)).sum(1, keepdim=True) - 5).sigmoid()
    copying[paper.in_view :] = 0
    paper.check(((1 - copying) * paper.probabilities(states)).index_add(1, paper.hint, copying * attention))


@torch.no_grad()
def test_the_published_self_attention_is_equation_8(with_memory):
    paper = Paper(with_memory("marian", "published-shallow-attn"))
    length = len(paper.target)
    sees_slots = (torch.arange(length) < paper.in_view)[:, None].expand(-1, len(paper.slots))
    mask = torch.cat([torch.ones(length, length).tril().bool(), sees_slots], 1)

    def with_slots(layer, arguments, output):
        both = torch.cat([arguments[0][0], paper.slots])
        parts = layer.q_proj(both[:length]), layer.k_proj(both), layer.v_proj(both)
        heads = (part.unflatten(1, (layer.num_heads, -1)).transpose(0, 1) for part in parts)
        read = torch.nn.functional.scaled_dot_product_attention(*heads, mask)
        return layer.out_proj(read.transpose(0, 1).flatten(1))[None], None

    for layer in paper.network.model.decoder.layers:
        layer.self_attn.register_forward_hook(with_slots)
    paper.check(paper.probabilities(paper.states()))


@pytest.mark.parametrize(("kind", "is_exact"), [("published-shallow-copy", True), ("shallow-copy", False)])
def test_only_a_published_memory_is_trained_on_all_its_hints_by_the_true_gradient(with_memory, kind, is_exact):
    model = load_checkpoint(str(with_memory("marian", kind)))
    corpus = Corpus(list(zip(SOURCES, TARGETS, strict=True)), [HINTS], model, 256)
    shown = {len(example.constraints) for example in corpus.drawn([1] * 50, [0])}
    assert shown == ({3} if is_exact else {0, 1, 2, 3})

    def total():
        return token_scores(model, TrainingKernels(torch.device("cpu"), torch.float32), corpus._examples[0]).sum()

    bias = model.description.output.bias.requires_grad_()
    step = torch.zeros_like(bias).index_fill(0, torch.tensor(model.vocabulary.spell("Hund")), 0.01)
    before = total()
    predicted = torch.autograd.grad(before, bias)[0] @ step
    with torch.no_grad():
        bias += step
        assert (float(total() - before) == pytest.approx(float(predicted), rel=0.03)) == is_exact


@pytest.mark.parametrize("kind", ALL_MEMORIES)
def test_output_does_not_depend_on_the_batch(with_memory, kind):
    def translations(model, **options):
        results = Decoder([model], threads=1, **options).decode(SENTENCES)
        return [(result.text, pytest.approx(result.hypotheses[0].score, abs=1e-4)) for result in results]

    model = Cmem(with_memory("t5", kind), precision="int8")
    assert translations(model, batch_size=1) == translations(model)


@pytest.mark.parametrize("kind", ["shallow-copy", "deep-copy", "shallow-gate", "published-shallow-copy"])
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_proposals_bound_every_token_that_they_leave_out(with_memory, kind, precision):
    model = Cmem(with_memory("t5", kind), precision=precision)
    scorer = model.scorer([model.prepare(Job(1, sentence, 5), None) for sentence in SENTENCES[:4]])
    states, size = scorer.start(), model.pieces.size
    for token in model.pieces.encode("Katze im"):
        proposal = scorer.propose(states, 2)
        scores = scorer.score(np.repeat(states, size), np.tile(np.arange(size), len(states))).reshape(-1, size)
        assert len({*zip(proposal.rows, proposal.tokens, strict=True)}) == len(proposal.rows)
        assert proposal.scores == pytest.approx(scores[proposal.rows, proposal.tokens], abs=1e-4)
        assert (np.exp(scores).sum(1) < 1.01).all()
        scores[proposal.rows, proposal.tokens] = -np.inf
        assert (scores.max(1) <= proposal.rest_high + 1e-4).all()
        states = scorer.advance(states, np.full(len(states), token))


@pytest.mark.parametrize("kind", ["shallow-copy", "shallow-attn"])
def test_a_hint_that_the_model_cannot_spell_takes_the_place_of_unk(with_memory, kind):
    model = Cmem(with_memory("t5", kind), precision="float32")
    scorer = model.scorer([model.prepare(Job(1, Sentence("A dog.", constraints=["ř"]), 2), None)])
    space, letter = model.pieces.spell("ř")
    state = scorer.advance(scorer.start(), np.array([space]))
    assert letter in scorer.propose(state, 1).tokens
    spelled_out, unknown = scorer.score(np.repeat(state, 2), np.array([letter, model.pieces.unk]))
    assert spelled_out > unknown == -np.inf


PHRASE = st.lists(st.integers(1, 3), min_size=1, max_size=3).map(tuple)


@given(
    st.lists(st.lists(PHRASE, min_size=1, max_size=2).map(tuple), max_size=4), st.lists(st.integers(1, 3), max_size=7)
)
def test_masking_equals_brute_force(constraints, prefix):
    vocabulary, prefix = Vocabulary(), (0, *prefix)
    vocabulary.size = 4
    table = np.array([[0, 0, 0, 0], *([place, 0, place, token] for place, token in enumerate(prefix))])
    step = step_for(table, np.array([len(prefix)]), np.zeros(1, int), np.ones(1, int))
    expected, unproduced, slot = [NULL_SLOT], [NULL_SLOT], 1
    for number, constraint in enumerate(constraints):
        produced = sum(prefix[start:][: len(each)] == each for each in constraint for start in range(len(prefix)))
        for phrase in constraint:
            if produced <= constraints[:number].count(constraint):
                unproduced += range(slot, slot + len(phrase))
                expected += [slot + n for n in range(len(phrase)) if prefix[len(prefix) - n :] == phrase[:n]]
            slot += len(phrase)
    slots = Slots([constraints], vocabulary)
    assert slots.seen(step, table, Masking(True, True))[1].tolist() == expected
    assert slots.seen(step, table, Masking(True, False))[1].tolist() == unproduced
    assert slots.seen(step, table, Masking(False, False))[1].tolist() == list(range(slot))


def test_hints_reach_the_memory_from_every_source_and_leave_the_search_plain(with_memory, tmp_path, capsys):
    folder = with_memory("t5", "shallow-gate")
    files = {"src": "A dog runs.\n", "hints": "Hund\n", "terms.csv": "dog,Hund\n", "table": "dog\tHund\t3\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def nbest(*options):
        arguments = ["decode", "--predictors", "cmem", "--cmem_path", folder, "--src_test", tmp_path / "src", *options]
        assert main([*map(str, arguments), "--outputs", "nbest", "--threads", "1"]) == 0
        return capsys.readouterr().out

    hinted = nbest("--constraints", tmp_path / "hints")
    (result,) = Decoder([Cmem(folder)], search="beam").decode([Sentence("A dog runs.", constraints=["Hund"])])
    assert f"||| {result.text} |||" in hinted
    assert hinted == nbest("--glossary", tmp_path / "terms.csv") == nbest("--auto_constraints", tmp_path / "table")
    assert hinted != nbest()
    assert "Hund" in nbest("--constraints", tmp_path / "hints", "--decoder", "dba")


def test_a_memory_scores_the_same_inside_a_lattice_and_beside_avoided_phrases(with_memory):
    model = Cmem(with_memory("t5", "shallow-copy"), precision="float32")
    lattice = Lattice.from_strings(["Ein Hund", "Eine Katze"])
    sentence = Sentence("A dog.", lattice, constraints=["Hund", "Katze"], avoid=["Katze"])
    (found,) = Decoder([model, Fst()], constraints=Constraints(hard=False), nbest=2).decode([sentence])
    (forced,) = Decoder([model, Forced(["Ein Hund"])]).decode([replace(sentence, lattice=None, avoid=())])
    assert [hypothesis.text for hypothesis in found.hypotheses] == ["Ein Hund"]
    assert found.hypotheses[0].scores["cmem"] == pytest.approx(forced.hypotheses[0].scores["cmem"], abs=1e-4)


def test_refusals(with_memory):
    folder = with_memory("t5", "deep-gate")
    with pytest.raises(SetupError, match="has no constraint memory"):
        Cmem(folder.parent / "t5")
    many, few = Decoder([Cmem(folder)]).decode([Sentence("A dog.", constraints=["Hund"] * 2000), "A dog."])
    assert (many.status, few.status != "failed") == ("failed", True)
    assert "limit of 1024 pieces" in many.message


@pytest.mark.parametrize("kind", ["shallow-gate", "deep-attn", "shallow-copy"])
def test_the_gpu_path_gives_the_same_translations(with_memory, gpu, kind):
    def translations(device):
        model = Cmem(with_memory("t5", kind), precision="float32", device=device)
        results = Decoder([model], threads=1, max_len_factor=0.01, split_sentences=False).decode(SENTENCES[:2])
        assert device == "cpu" or model.network.kernels.is_tuned
        return [(result.text, pytest.approx(result.hypotheses[0].score, abs=1e-3)) for result in results]

    assert translations("cuda") == translations("cpu")
