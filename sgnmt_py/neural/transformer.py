"""The one Transformer. Every checkpoint family runs through this layer logic, on any set of kernels."""

import weakref
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sgnmt_py.arrays import Ints
from sgnmt_py.neural.description import Activation, Block, Description, Layer, Linear, Rotation, Stack, Values
from sgnmt_py.neural.kernels.interface import Array, Heads, Kernels, Keys, Step

_NO_SHARE = -1e4  # a logit whose exponential is 0. It is finite, to fit float16 and to keep gradients finite.
_FEWEST_ROWS = 32


class Transformer:
    def __init__(self, description: Description, kernels: Kernels, banned: Ints) -> None:
        self.kernels, self.max_positions = kernels, description.max_positions
        self._output_scale = description.output_scale
        self._put = _PutOnce(kernels)
        self.encoder = description.encoder and PlacedStack(description.encoder, description, kernels, self._put)
        self.decoder = PlacedStack(description.decoder, description, kernels, self._put)
        self.output = kernels.output_layer(_output_of(description), banned, description.logit_cap)
        self.most_ranked_rows = min(2 * kernels.batch_rows, kernels.most_logits // len(description.output.weight))
        self.model_size = description.output.weight.shape[1]
        self.pool_widths = [self.decoder.pool_width] * len(self.decoder.layers)
        # A large model's keys and values would fill the memory at the usual size of a batch.
        self.batch_rows = min(kernels.batch_rows, max(kernels.most_step_values // sum(self.pool_widths), _FEWEST_ROWS))
        self.source_pool_widths = list(self.pool_widths) if self.encoder else []

    def encode(self, tokens: Array, sentences: Keys, rows: Array, source_pools: list[Array]) -> None:
        """Encode whole sentences, laid end to end, into these rows of each decoder layer's source pool."""
        assert self.encoder
        x = self._encoded(self.encoder, tokens, sentences)
        for layer, source_pool in zip(self.decoder.layers, source_pools, strict=True):
            self.kernels.store(source_pool, rows, layer.source_keys_values(x))

    def _encoded(self, stack: "PlacedStack", tokens: Array, sentences: Keys) -> Array:
        pool, own_rows = self.kernels.pool(len(tokens), stack.pool_width), sentences.first + sentences.position
        layout = self.kernels.layout(sentences, stack.relative_bias)
        x = stack.embed(tokens, sentences.position)
        for layer in stack.layers:
            projected = layer.projected(x, sentences.position)
            self.kernels.store(pool, own_rows, projected)
            x = layer.attention.leave(self.kernels.attend(projected, pool, layout, stack.heads), x)
            x = layer.feed_forward.leave(layer.feed_forward.enter(x), x)
        return stack.finish(x)

    def decode(self, step: Step, pools: list[Array], source_pools: list[Array], hidden: Array) -> None:
        """Read one more token of each prefix, and write its keys, values and final hidden state to the pools.

        A prefix can hold nodes of the same step, so training reads whole sentences in one.
        """
        x = self.decoder_layers(step, pools, source_pools)
        self.kernels.store(hidden, step.nodes, self._finish(x, step, pools) * self._output_scale)

    def decoder_layers(
        self, step: Step, pools: list[Array], source_pools: list[Array], look: Callable[[Array], None] | None = None
    ) -> Array:
        """The last layer's output, unless `look` only wants the queries with which each layer attends to the source."""
        kernels, stack = self.kernels, self.decoder
        own = {window: kernels.layout(_own_keys(step, window), stack.relative_bias) for window in stack.windows}
        source = self.encoder and kernels.layout(Keys(step.source_first, step.source_count, step.positions), None)
        x = stack.embed(step.tokens, step.positions)
        for number, layer in enumerate(stack.layers):
            queries = layer.projected(x, step.positions)
            kernels.store(pools[number], step.nodes, queries)
            x = layer.attention.leave(kernels.attend(queries, pools[number], own[layer.window], stack.heads), x)
            if self.encoder:
                queries = layer.cross_attention.enter(x)
                x = layer.cross_attention.leave(kernels.attend(queries, source_pools[number], source, stack.heads), x)
            if look:
                look(queries)
                if layer is stack.layers[-1]:
                    break
            x = layer.feed_forward.leave(layer.feed_forward.enter(x), x)
        return x

    def _finish(self, x: Array, step: Step, pools: list[Array]) -> Array:
        return self.decoder.finish(x)


def _own_keys(step: Step, window: int | None) -> Keys:
    if window is None:
        return Keys(step.path_first, step.path_count, step.positions, step.paths)
    too_old = (step.path_count - window).clip(min=0)
    return Keys(step.path_first + too_old, step.path_count - too_old, step.positions, step.paths)


def _output_of(description: Description) -> Linear:
    """Every set of kernels adds the bias before the softmax, so a very low one takes a token out of it."""
    output = description.output
    if not description.outside_softmax:
        return output
    bias: Values = np.zeros(len(output.weight), np.float32)
    bias[list(description.outside_softmax)] = _NO_SHARE
    if not isinstance(output.weight, np.ndarray):
        bias = output.weight.new_tensor(bias)
    return Linear(output.weight, bias if output.bias is None else bias + output.bias)


class _PutOnce:
    """Tied tables stay one table."""

    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._placed: dict[int, tuple[weakref.ref[Values], Array]] = {}

    def __call__(self, values: Values) -> Array:
        if id(values) not in self._placed or self._placed[id(values)][0]() is not values:
            self._placed[id(values)] = weakref.ref(values), self._kernels.put(values)
        return self._placed[id(values)][1]


class _Block:
    def __init__(self, block: Block, kernels: Kernels, norm_first: bool, activation: Activation | None = None) -> None:
        self.enter = kernels.linear(block.enter, norm=block.norm if norm_first else None)
        self._leave = kernels.linear(block.leave, activation=activation)
        self._leave_norm = block.leave_norm and kernels.norm(block.leave_norm)
        self._norm_after = None if norm_first else kernels.norm(block.norm)

    def leave(self, inner: Array, residual: Array) -> Array:
        x = residual + self._leave_norm(self._leave(inner)) if self._leave_norm else self._leave(inner, residual)
        return self._norm_after(x) if self._norm_after else x


class _Layer:
    def __init__(
        self, layer: Layer, description: Description, kernels: Kernels, heads: Heads, put: Callable[[Values], Array]
    ) -> None:
        # A rotation pairs the halves of a head, so there each half is padded.
        runs_in_head = 2 if layer.rotation else 1
        self._run = layer.attention.leave.weight.shape[1] // heads.number // runs_in_head
        self._padding = -self._run % kernels.head_multiple
        self.head_size = runs_in_head * (self._run + self._padding)
        self.window = layer.window
        self.attention = _Block(self._padded_block(layer.attention), kernels, description.norm_first)
        self._rotate = layer.rotation and self._rotation(layer.rotation, kernels, heads, put)
        self.feed_forward = _Block(layer.feed_forward, kernels, description.norm_first, description.activation)
        if layer.cross_attention and layer.source_keys_values:
            self.cross_attention = _Block(self._padded_block(layer.cross_attention), kernels, description.norm_first)
            self.source_keys_values = kernels.linear(layer.source_keys_values.changed(self.padded_outputs))

    def projected(self, x: Array, positions: Array) -> Array:
        """The queries, keys and values of self-attention, side by side."""
        projected = self.attention.enter(x)
        return self._rotate(projected, positions) if self._rotate else projected

    def _rotation(
        self, rotation: Rotation, kernels: Kernels, heads: Heads, put: Callable[[Values], Array]
    ) -> Callable[[Array, Array], Array]:
        return kernels.rotation(rotation, put(self._padded(rotation.turns)), heads)

    def _padded_block(self, block: Block) -> Block:
        leave = block.leave.changed(lambda linear: Linear(self._padded(linear.weight), linear.bias))
        return replace(block, enter=block.enter.changed(self.padded_outputs), leave=leave)

    def padded_outputs(self, linear: Linear) -> Linear:
        return Linear(self._padded(linear.weight.T).T, None if linear.bias is None else self._padded(linear.bias))

    def _padded(self, values: Values) -> Values:
        if not self._padding:
            return values
        runs = np.asarray(values).reshape(*values.shape[:-1], -1, self._run)  # only the 8-bit kernels pad
        zeros = np.zeros((*runs.shape[:-1], self._padding), runs.dtype)
        return np.concatenate([runs, zeros], -1).reshape(*values.shape[:-1], -1)


class PlacedStack:
    """The weights of the encoder or the decoder, as the kernels want them."""

    def __init__(
        self, stack: Stack, description: Description, kernels: Kernels, put: Callable[[Values], Array]
    ) -> None:
        self._kernels = kernels
        self.heads = Heads(stack.heads, stack.group, stack.attention_cap)
        self.embedding = put(stack.embedding)
        self._embedding_scale = stack.embedding_scale
        self.layers = [_Layer(layer, description, kernels, self.heads, put) for layer in stack.layers]
        self.windows = {layer.window for layer in stack.layers}
        self.pool_width = 2 * stack.heads // stack.group * self.layers[0].head_size
        self._positions = None if stack.positions is None else put(stack.positions)
        self.relative_bias = None if stack.relative_bias is None else put(stack.relative_bias)
        self._embedding_norm = stack.embedding_norm and kernels.norm(stack.embedding_norm)
        self._final_norm = stack.final_norm and kernels.norm(stack.final_norm)

    def embed(self, tokens: Array, positions: Array) -> Array:
        x = self._kernels.embedded(self.embedding, tokens) * self._embedding_scale
        if self._positions is not None:
            x = x + self._positions[positions]
        return self._embedding_norm(x) if self._embedding_norm else x

    def finish(self, x: Array) -> Array:
        return self._final_norm(x) if self._final_norm else x
