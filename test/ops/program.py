"""Spells out `.mlir` programs, so that a test names only its ops and sizes."""

import math
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from support import configs, formats
from support.tenon import Artifact, Tenon

# V4.1's formats.
FP8_TILES = "fp8_tiles"
FP8_ROWS = "fp8_rows"
FP4_ROWS = "fp4_rows"
FP4_FINE_ROWS = "fp4_fine_rows"

_IMPORTED = "IMPORTED"

# The deviation of seeded codes. Their scales bring the values to the size wanted.
_CODE_DEVIATIONS = {FP8_TILES: 64.0, FP8_ROWS: 64.0, FP4_ROWS: 2.0}


def tensor(*shape: int | str, of: str = "bf16") -> str:
    return f"tensor<{'x'.join(map(str, [*shape, of]))}>"


def rows(*shape: int, of: str = "bf16") -> str:
    return tensor("?", *shape, of=of)


def number(value: float) -> str:
    return f"{value:.9e}"


def source(name: str, mean: float, deviation: float) -> str:
    return f'#tenon.source<"{name}", {number(mean)} : f32, {number(deviation)} : f32>'


@dataclass(frozen=True)
class Value:
    name: str
    type: str

    def __str__(self) -> str:
        return self.name

    @property
    def shape(self) -> list[int]:
        """The static extents, which for an activation are those of one row."""
        return [int(extent) for extent in re.findall(r"(\d+)x", self.type)]

    @property
    def element(self) -> str:
        return re.sub(r"tensor<([?\d]+x)*|>", "", self.type)


STEP = Value("%step", "!tenon.step")


class Program:
    """One function with one layer, which owns every cache."""

    def __init__(self) -> None:
        self._declarations: list[str] = []
        self._arguments = [f"{STEP}: {STEP.type}"]
        self._body: list[str] = []
        self._imported: tuple[str, tuple[int, ...]] | None = None

    def declare(self, text: str) -> None:
        self._declarations.append(text)

    def input(self, name: str, *shape: int, of: str = "bf16") -> Value:
        value = Value(f"%in.{name}", rows(*shape, of=of))
        self._arguments.append(f'{value}: {value.type} {{tenon.name = "{name}"}}')
        return value

    def emit(self, text: str, *types: str) -> list[Value]:
        results = [Value(f"%{len(self._body)}{i:02}", type) for i, type in enumerate(types, 1)]
        self._body.append(f"{', '.join(map(str, results))} = {text}")
        return results

    def ops(self, template: str, *operands: Value, to: list[str]) -> list[Value]:
        """A `tenon` op with several results. Each `{}` is an operand."""
        signature = f"({', '.join(operand.type for operand in operands)}) -> ({', '.join(to)})"
        return self.emit(f"tenon.{template.format(*operands)} : {signature}", *to)

    def op(self, template: str, *operands: Value, to: str | None = None) -> Value:
        """A `tenon` op, whose result has the type of its first operand unless `to` is given."""
        return self.ops(template, *operands, to=[to or operands[0].type])[0]

    def elementwise(self, op: str, *operands: Value) -> Value:
        type = operands[0].type
        return self.emit(f"{op} {', '.join(map(str, operands))} : {type}", type)[0]

    def map(self, body: str, *operands: Value, to: str | None = None) -> Value:
        """A `linalg.generic` whose `body` makes `%y` of `%x0`, `%x1`, ...

        An operand with fewer axes than the result is repeated along those after the first.
        """
        result = Value("", to or operands[0].type)
        axes = [f"d{axis}" for axis in range(len(result.shape) + 1)]
        maps = [
            f"affine_map<({', '.join(axes)}) -> "
            f"({', '.join(['d0', *axes[len(axes) - len(value.shape) :]])})>"
            for value in [*operands, result]
        ]
        (empty,) = self.emit(f"tensor.empty({self._row_count(operands[0])}) : {result.type}", "")
        arguments = [f"%x{i}: {value.element}" for i, value in enumerate([*operands, result])]
        parallel = ", ".join(['"parallel"'] * len(axes))
        return self.emit(
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}], iterator_types = [{parallel}]}}"
            f" ins({', '.join(map(str, operands))} : {', '.join(x.type for x in operands)})"
            f" outs({empty} : {result.type}) {{\n^bb0({', '.join(arguments)}):\n{body}\n"
            f"linalg.yield %y : {result.element}\n}} -> {result.type}",
            result.type,
        )[0]

    def split(self, x: Value, width: int) -> Value:
        """[rows, n * width] as [rows, n, width]."""
        count = x.shape[0] // width
        type = rows(count, width, of=x.element)
        shape = f"output_shape [{self._row_count(x)}, {count}, {width}]"
        return self.emit(
            f"tensor.expand_shape {x} [[0], [1, 2]] {shape} : {x.type} into {type}", type
        )[0]

    def flatten(self, x: Value) -> Value:
        type = rows(math.prod(x.shape), of=x.element)
        return self.emit(f"tensor.collapse_shape {x} [[0], [1, 2]] : {x.type} into {type}", type)[0]

    def plain(self, name: str, *shape: int, of: str = "bf16", mean: float = 0.0) -> Value:
        """A weight without a format. Its seeded values have a deviation of a quarter."""
        return self._weight(f"[{source(name, mean, 0.25)}] stored {of}", tensor(*shape, of=of))

    def matrix(self, name: str, *shape: int, storage: str = "bf16") -> Value:
        """`name.weight`, with `name.scale` if it has a format. Seeded, it keeps a row's size."""
        deviation = shape[-1] ** -0.5
        if storage not in _CODE_DEVIATIONS:
            stored = f"[{source(f'{name}.weight', 0, deviation)}] stored {storage}"
            return self._weight(stored, tensor(*shape, of=storage))
        scale = deviation / _CODE_DEVIATIONS[storage]
        codes = source(f"{name}.weight", 0, _CODE_DEVIATIONS[storage])
        scales = source(f"{name}.scale", scale, scale / 4)
        return self._weight(f"[{codes}, {scales}] format @{storage}", tensor(*shape))

    def imported(self, format: str, *shape: int) -> Value:
        """A matrix, or one for each expert, as the compiler imports it from a checkpoint."""
        self._imported = format, shape
        return self._weight(f"{_IMPORTED} /* {format} */", tensor(*shape))

    def contract(
        self, x: Value, weight: Value, routes: Value | None = None, of: str | None = None
    ) -> Value:
        to = rows(*(routes.shape if routes else []), weight.shape[-2], of=of or x.element)
        if routes:
            return self.op("contract {}, {} routes {}", x, weight, routes, to=to)
        return self.op("contract {}, {}", x, weight, to=to)

    def linear(self, x: Value, name: str, width: int, storage: str = "bf16") -> Value:
        """As V4.1 does it: the input of a matrix that has a format goes through FP8."""
        weight = self.matrix(name, width, x.shape[-1], storage=storage)
        return self.contract(self.round_trip(x) if storage in _CODE_DEVIATIONS else x, weight)

    def norm(self, x: Value, name: str) -> Value:
        weight = self.plain(name, x.shape[-1], mean=1)
        return self.op("rms_norm {}, {} epsilon 1.0e-20", x, weight)

    def rope(self, x: Value, positions: Value, frequencies: Value, inverse: bool = False) -> Value:
        start = x.shape[-1] - 2 * frequencies.shape[0]
        template = f"rope {{}} at {{}} frequencies {{}} from {start} adjacent"
        return self.op(template + " inverse" * inverse, x, positions, frequencies)

    def quantize(self, x: Value, format: str) -> list[Value]:
        code = "f8E4M3FN" if format == FP8_ROWS else "f4E2M1FN"
        block, scale = (16, "f8E4M3FN") if format == FP4_FINE_ROWS else (32, "f8E8M0FNU")
        to = [rows(*x.shape, of=code), rows(*x.shape[:-1], x.shape[-1] // block, of=scale)]
        return self.ops(f"quantize {{}} format @{format}", x, to=to)

    def round_trip(self, x: Value, format: str = FP8_ROWS) -> Value:
        planes = self.quantize(x, format)
        return self.op(f"dequantize {{}}, {{}} format @{format}", *planes, to=x.type)

    def positions(self, multiple: int = 1) -> Value:
        """Each row's position, rounded down to a multiple."""
        positions = self.op("positions {}", STEP, to=rows(of="i32"))
        body = f"""
            %multiple = arith.constant {multiple} : i32
            %rest = arith.remui %x0, %multiple : i32
            %y = arith.subi %x0, %rest : i32"""
        return positions if multiple == 1 else self.map(body, positions)

    def space(self, name: str, ratio: int) -> str:
        self.declare(f"tenon.row_space @{name} ratio {ratio}")
        return f"@{name}"

    def append(self, name: str, x: Value, space: str, format: str | None = None) -> Value:
        return self._commit(name, x, f"append {space}", format)

    def ring(
        self, name: str, x: Value, window: int, spare: int = 7, format: str | None = None
    ) -> Value:
        """With seven spare slots, a step of up to eight rows can be written in place."""
        return self._commit(name, x, f"ring window {window} capacity {window + spare}", format)

    def compressor(self, name: str, x: Value, weights: list[Value], ratio: int) -> Value:
        """The unnormalized latent of the group that ends at each row."""
        if ratio == 1:
            return self.contract(x, weights[0])
        views = [
            self.ring(f"{name}_{part}", self.contract(x, weight, of="f32"), ratio)
            for part, weight in zip(["values", "gates"], weights, strict=True)
        ]
        return self.op("compress {}, {}", *views, to=rows(weights[0].shape[0]))

    def select(self, view: Value, selection: Value) -> Value:
        return self.op("select {}[{}]", view, selection)

    def attention(
        self, q: Value, keys: list[Value], values: list[Value], sink: str | None = None
    ) -> Value:
        views = ", ".join(["{}"] * len(keys))
        sinks = [self.plain(sink, q.shape[0], of="f32", mean=3)] if sink else []
        template = f"attention {{}} keys({views}) values({views}){' sink {}' * len(sinks)}"
        return self.op(f"{template} scale {number(q.shape[-1] ** -0.5)}", q, *keys, *values, *sinks)

    def index_scores(
        self, q: Value, weights: Value, keys: Value, space: str, within: Value | None = None
    ) -> Value:
        to = f"!tenon.scores<{space}, {q.element}>"
        if within:
            return self.op("index_scores {}, {} keys {} within {}", q, weights, keys, within, to=to)
        return self.op("index_scores {}, {} keys {}", q, weights, keys, to=to)

    def top_k(self, scores: Value, space: str, count: int, block: int = 1) -> Value:
        """A choice of blocks keeps the newest."""
        to = f"!tenon.selection<{space}, {count}, block {block}>"
        return self.op("top_k {}" + " keep_newest" * (block > 1), scores, to=to)

    def as_scores(self, x: Value, space: str) -> Value:
        return self.op("from_tensor {}", x, to=f"!tenon.scores<{space}, {x.element}>")

    def as_selection(self, x: Value, space: str, block: int = 1) -> Value:
        to = f"!tenon.selection<{space}, {x.shape[0]}, block {block}>"
        return self.op("from_tensor {}", x, to=to)

    def to_tensor(self, x: Value, width: int, of: str = "i32") -> Value:
        return self.op("to_tensor {}", x, to=rows(width, of=of))

    def gather(self, table: Value, indices: Value) -> Value:
        to = rows(*indices.shape, *table.shape[1:], of=table.element)
        return self.op("gather {}[{}]", table, indices, to=to)

    def text(self, outputs: dict[str, Value]) -> str:
        types = ", ".join(value.type for value in outputs.values())
        results = ", ".join(f'{v.type} {{tenon.name = "{name}"}}' for name, v in outputs.items())
        return "\n".join(
            [
                *self._declarations,
                f"func.func @step({', '.join(self._arguments)}) -> ({results}) {{",
                f'%out:{len(outputs)} = tenon.layer "test" -> {types} {{',
                *self._body,
                f"tenon.yield {', '.join(map(str, outputs.values()))} : {types}",
                "}",
                f"return {', '.join(f'%out#{i}' for i in range(len(outputs)))} : {types}",
                "}\n",
            ]
        )

    def compile(self, tenon: Tenon, outputs: dict[str, Value], **options: object) -> Artifact:
        text = self.text(outputs)

        def write(folder: Path) -> Path:
            path = folder / "program.mlir"
            if self._imported:
                declarations, storage = _import(tenon, *self._imported)
                path.write_text(declarations + re.sub(rf"{_IMPORTED} /\*.*?\*/", storage, text))
            else:
                path.write_text(_formats(tenon) + text)
            return path

        return tenon.compile(text, write, **options)

    def _row_count(self, x: Value) -> Value:
        (zero,) = self.emit("arith.constant 0 : index", "index")
        return self.emit(f"tensor.dim {x}, {zero} : {x.type}", "index")[0]

    def _weight(self, storage: str, type: str) -> Value:
        return self.emit(f"tenon.weight {storage} : {type}", type)[0]

    def _commit(self, name: str, x: Value, kind: str, format: str | None) -> Value:
        storage = f"format @{format}" if format else ""
        row = tensor(*x.shape or [1], of=x.element)
        self.declare(f'tenon.cache @{name} owner "test" {kind} {storage} : {row}')
        return self.op(f"commit {{}} into @{name} at {{}}", x, STEP, to=f"!tenon.view<@{name}>")


def _formats_of(model: str) -> str:
    return "".join(re.findall(r"^  tenon\.format .*?^  }\n", model, re.MULTILINE | re.DOTALL))


@cache
def _formats(tenon: Tenon) -> str:
    """Taken from an imported model, so that it is the compiler's own formats that are tested."""
    return _formats_of(tenon.emit_model(configs.tiny("deepseek-odd")))


@cache
def _import(tenon: Tenon, format: str, shape: tuple[int, ...]) -> tuple[str, str]:
    """The formats of a model with such a matrix, and what follows `tenon.weight` for that."""
    *experts, outputs, inputs = shape
    config = configs.changed(
        configs.tiny("qwen3-moe"),
        num_hidden_layers=1,
        hidden_size=inputs,
        intermediate_size=outputs,
        moe_intermediate_size=outputs,
        num_experts=sum(experts),
    )
    config, options = formats.in_format(config, format)
    model = tenon.emit_model(config, **options)
    (storage,) = re.findall(r'tenon\.weight (\[#tenon.source<"[^"]*[._]up[._].*) : tensor', model)
    return _formats_of(model), storage
