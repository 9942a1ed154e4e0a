"""Replays each sublayer on the inputs that another implementation gave it.

In native numerics one different rounding can change a selection or an expert, and from there the
whole model drifts. Starting every sublayer from the other side's input and choices leaves only
that sublayer's own error.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torch import Tensor

from . import experts, streams
from .attention import Attention, Shared
from .choice import Choice
from .model import Model
from .streams import Streams


@dataclass
class Replayed:
    """What the oracle gives for the tap `name` of a layer."""

    layer: int
    name: str
    result: Tensor | Choice


def replay(model: Model, tokens: Tensor, tap: Callable[[int, str], Tensor]) -> Iterator[Replayed]:
    """Ends with `logits`, as a tap of the layer after the last."""
    shared = Shared()
    state = model.embed(tokens)
    for number in range(model.config.num_hidden_layers):
        layer = model.layer(number)
        if number in model.config.engram_layer_ids:
            yield Replayed(number, "engram_out", model.engram(number, tokens, state.vectors))
            state.vectors = tap(number, "engram_out")

        yield Replayed(number, "attn_in", streams.read(layer, "attn_norm", state))
        attention = Attention(model.scope, number, tap(number, "attn_in"), shared)
        attention.publish()
        for name, made in (
            ("selected", shared.selected),
            ("candidate_blocks", shared.candidate_blocks),
        ):
            if number in made:
                yield Replayed(number, name, made[number])
                made[number] = Choice(made[number].scores, tap(number, name))
        yield Replayed(number, "attn_out", attention.output(model.revision))
        state = streams.write(layer, "attn", state.vectors, tap(number, "attn_out"))

        yield Replayed(number, "ffn_in", streams.read(layer, "ffn_norm", state))
        x = tap(number, "ffn_in")
        yield Replayed(number, "experts", experts.route(layer / "ffn", x))
        yield Replayed(number, "ffn_out", experts.mixture(layer / "ffn", x, tap(number, "experts")))
        state = streams.write(layer, "ffn", state.vectors, tap(number, "ffn_out"))

        yield Replayed(number, "out", state.vectors)
        yield Replayed(number, "pre", state.read_weights)
        state = Streams(tap(number, "out"), tap(number, "pre"))
    yield Replayed(model.config.num_hidden_layers, "logits", model.head(state))
