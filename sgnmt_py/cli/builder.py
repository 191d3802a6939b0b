"""Builds each predictor from the options. It is imported only if it is used."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from sgnmt_py.cli.options import Options, base_name
from sgnmt_py.errors import SetupError
from sgnmt_py.files import LineFile
from sgnmt_py.predictors import plugins
from sgnmt_py.predictors.contract import Predictor


class PredictorBuilder:
    def __init__(self, options: Options, networks: dict[str, Predictor]) -> None:
        self._options, self._networks = options, networks
        self._uses: Counter[str] = Counter()
        self._hieros: dict[str, Any] = {}
        self._pipes: set[str] = set()
        self._models: list[Any] = []
        self.built_in: dict[str, Callable[[], Predictor]] = {
            "nmt": self._nmt,
            "nlm": self._nlm,
            "cmem": self._cmem,
            "fst": self._fst,
            "editfst": self._editfst,
            "forced": self._forced,
            "forcedlst": self._forcedlst,
            "kenlm": self._kenlm,
            "ngramc": self._ngramc,
            "tm": self._tm,
            "residual": self._residual,
            "wc": self._wc,
        }

    def build(self, name: str) -> Predictor:
        if name in self.built_in:
            return self.built_in[name]()
        return plugins.load(name, plugins.parse_keywords(self._next("plugin_args") or ""))

    def _next(self, name: str, required_by: str = "") -> Any:
        self._uses[name] += 1
        value = self._options.nth(name, self._uses[name])
        if required_by and not value:
            raise SetupError(f"the predictor {required_by} needs --{name}")
        if value and name in ("fst_path", "trg_test", "lm_path", "ngramc_path") and LineFile(value).is_stream:
            if value in self._pipes:
                raise SetupError(f"--{name} is read by two predictors, so it must be a file, not a pipe")
            self._pipes.add(value)
        return value

    @property
    def _labels(self) -> dict[str, Any]:
        return {"word_map": self._options.word_map, "indexing_scheme": self._options.indexing_scheme}

    def _lattices(self, required_by: str) -> dict[str, Any]:
        path, model = self._next("fst_path"), self._next("hiero_path")
        if path and model:
            own = [f"{name}{self._uses[name]}" in self._options.given for name in ("fst_path", "hiero_path")]
            if own[0] == own[1]:
                raise SetupError("--fst_path and --hiero_path both give a predictor its lattices: drop one of them")
            path = path if own[0] else None
        if not (path or model):
            raise SetupError(f"the predictor {required_by} needs --fst_path or --hiero_path")
        return {
            "lattices": path or self._hiero(model),
            "scale": self._next("fst_scale"),
            "feature_weights": self._next("fst_feature_weights"),
        }

    def _hiero(self, path: str) -> Any:
        if path not in self._hieros:
            from sgnmt_py.hiero.decoder import Hiero

            self._hieros[path] = Hiero(path, self._options.hiero_pop_limit, self._options.hiero_density)
        return self._hieros[path]

    def _nmt(self) -> Predictor:
        from sgnmt_py.predictors.nmt import Nmt

        options, path = self._options, self._next("nmt_path")
        is_prompted = ("nmt", self._uses["nmt_path"]) in self._prompted
        src_lang, trg_lang = self._languages(is_prompted)
        load = partial(
            Nmt,
            path,
            src_lang,
            trg_lang,
            **(self._prompting("nmt") if is_prompted else {}),
            **self._computing(),
            normalization=options.closed_vocabulary_normalization,
            allow_unk=options.allow_unk_in_output,
            source_ids=options.preprocessing == "id",
        )
        return self._network(load)

    def _nlm(self) -> Predictor:
        from sgnmt_py.predictors.nlm import Nlm

        path = self._next("nlm_path", "nlm")
        keywords = {**self._computing(), **self._prompting("nlm")}
        return self._network(partial(Nlm, path, *self._languages(True), **keywords))

    def _languages(self, follows_networks: bool) -> tuple[str | None, str | None]:
        """Those that were given, or else a Hiero model's. A prompt or a memory can also go by an earlier network's."""
        known = [self._options, *(each.model for each in self._hieros.values())]
        known += [model.pieces for model in self._models if follows_networks]
        src_lang = next(filter(None, (each.src_lang for each in known)), None)
        trg_lang = next(filter(None, (each.trg_lang for each in known)), None)
        return src_lang, trg_lang

    def _computing(self) -> dict[str, Any]:
        options = self._options
        return {"precision": options.precision, "device": options.device, "screening": options.screening}

    @cached_property
    def _prompted(self) -> list[tuple[str, int]]:
        """The decoder-only models in the order of the predictors, each as its kind and its number among that kind."""
        from sgnmt_py.neural.families.folder import is_decoder_only, model_folder

        def reads_prompt(kind: str, use: int) -> bool:
            path = self._options.nth("nmt_path", use) if kind == "nmt" else None
            return kind == "nlm" or bool(path and is_decoder_only(model_folder(path)))

        names = self._options.predictors
        numbered = [(name, names[: place + 1].count(name)) for place, name in enumerate(names)]
        return [each for each in numbered if reads_prompt(*each)]

    def _prompting(self, kind: str) -> dict[str, Any]:
        """The first model's options hold for later ones of its kind. A translator's prompt is no language model's."""
        use = self._prompted.index((kind, self._uses[f"{kind}_path"])) + 1
        first_kind, _ = self._prompted[0]
        given = self._options.given
        inherited = given if kind == first_kind else {}
        chosen = {name: given.get(f"{name}{use}", inherited.get(name)) for name in ("prompt", "chat")}
        return chosen | {"context": self._options.context}

    def refuse_unread_prompts(self) -> None:
        """Only a checkpoint can tell whether it reads a prompt."""
        prompts = [model.prompt for model in self._models if model.prompt]
        for name in self._options.given:
            kind = base_name(name)
            if kind in ("prompt", "chat") and int(name.removeprefix(kind) or 1) > len(prompts):
                lacking = "another" if prompts else "a"
                raise SetupError(f"--{name} has no effect without {lacking} decoder-only model: drop the option")
        if self._options.context and not any(prompt.shows_source for prompt in prompts):
            raise SetupError("--context has no effect unless a decoder-only model's prompt has {source}: drop it")

    def _network(self, load: Callable[[], Predictor]) -> Predictor:
        if repr(load) not in self._networks:
            self._networks[repr(load)] = load()
        self._models.append(self._networks[repr(load)])
        return self._networks[repr(load)]

    def _cmem(self) -> Predictor:
        from sgnmt_py.predictors.cmem import Cmem

        options, path = self._options, self._next("cmem_path", "cmem")
        if options.preprocessing == "id":
            raise SetupError("cmem reads text: leave out --preprocessing id")
        keywords = {**self._computing(), "allow_unk": options.allow_unk_in_output}
        return self._network(partial(Cmem, path, **keywords))

    def _fst(self) -> Predictor:
        from sgnmt_py.predictors.fst import Fst

        push, use_weights = self._next("fst_push"), self._options.use_fst_weights
        return Fst(**self._lattices("fst"), **self._labels, push=push, use_weights=use_weights)

    def _editfst(self) -> Predictor:
        from sgnmt_py.predictors.editfst import EditFst

        edit_cost, trust = self._next("edit_cost"), self._options.hiero_trust
        return EditFst(**self._lattices("editfst"), **self._labels, edit_cost=edit_cost, trust=trust)

    def _forced(self) -> Predictor:
        from sgnmt_py.predictors.forced import Forced

        references, ids = self._next("trg_test", "forced"), self._options.preprocessing == "id"
        return Forced(references, self._options.forced_prefix, ids, self._labels["word_map"] if ids else None)

    def _forcedlst(self) -> Predictor:
        from sgnmt_py.predictors.forcedlst import ForcedList

        lists, feature = self._next("trg_test", "forcedlst"), self._next("forcedlst_sparse_feat")
        return ForcedList(lists, feature, self._options.use_nbest_weights, **self._labels)

    def _kenlm(self) -> Predictor:
        from sgnmt_py.predictors.kenlm import KenLm

        return KenLm(self._next("lm_path", "kenlm"), **self._labels)

    def _ngramc(self) -> Predictor:
        from sgnmt_py.predictors.ngramc import NgramRewards

        paths, order = self._next("ngramc_path"), self._next("ngramc_order") or None
        source = {"paths": paths} if paths else self._lattices("ngramc, without --ngramc_path,")
        return NgramRewards(**source, order=order, clip=self._next("ngramc_clip"), **self._labels)

    def _tm(self) -> Predictor:
        from sgnmt_py.predictors.tm import Tm

        src_lang, trg_lang = self._languages(True)
        return Tm(self._next("tm_path", "tm"), self._next("tm_trg_path"), src_lang or "en", trg_lang or "de")

    def _residual(self) -> Predictor:
        from sgnmt_py.predictors.residual import Residual

        path, hiero_path = self._next("residual_path", "residual"), self._next("hiero_path")
        return Residual(path, self._hiero(hiero_path) if hiero_path and self._options.hiero_trust else None)

    def _wc(self) -> Predictor:
        from sgnmt_py.predictors.word_count import WordCount

        return WordCount()
