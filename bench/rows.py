"""The rows of the table, with the figures that Tenon aims for."""

from dataclasses import dataclass

V41, V41_OTHER = "deepseek-v4.1-one-gpu", "deepseek-v4.1-other-widths"
LLAMA_1B, LLAMA_8B, GEMMA = "llama-3.2-1b", "llama-3.1-8b", "gemma-3-1b"
QWEN_SMALL, QWEN_8B = "qwen3-0.6b", "qwen3-8b"
LAGUNA, GEMMA_4, V4, QWEN_MOE = "laguna-xs", "gemma-4-e2b", "deepseek-v4-one-gpu", "qwen3-30b-a3b"
# Between the name of a preset and that of a weight format.
IN_FORMAT = "@"
LLAMA_Q4, LAGUNA_Q4 = (f"{model}{IN_FORMAT}q4_k_m" for model in (LLAMA_8B, LAGUNA))
FORMATS = {
    f"{LLAMA_8B}{IN_FORMAT}{name.lower()}": name
    for name in [
        *["Q2_K", "Q3_K", "Q4_0", "Q4_K", "Q5_0", "Q5_K", "Q6_K", "Q8_0"],
        *["INT4", "MXFP4", "NVFP4", "NF4", "FP8", "codebook8"],
    ]
}
INDEXER, SPARSE = "indexer", "sparse-attention"

TITLES = {
    V41: "V4.1 one-GPU",
    V41_OTHER: "V4.1 with other widths",
    LLAMA_1B: "Llama-3.2-1B",
    LLAMA_8B: "Llama-3.1-8B",
    GEMMA: "Gemma-3-1B",
    QWEN_SMALL: "Qwen3-0.6B",
    QWEN_8B: "Qwen3-8B",
    LLAMA_Q4: "Llama-3.1-8B Q4_K_M",
    LAGUNA: "Laguna-XS",
    LAGUNA_Q4: "Laguna-XS Q4_K_M",
    GEMMA_4: "Gemma-4-E2B",
    V4: "V4 one-GPU",
    QWEN_MOE: "Qwen3-30B-A3B",
}
DENSE = [LLAMA_1B, GEMMA, LLAMA_8B]
# The required figure and the goal: of decode, then of prefill.
AIMS: dict[str, tuple[float | None, ...]] = {
    LLAMA_1B: (0.97, 0.9, 200_000, 250_000),
    GEMMA: (1.0, 0.85, 200_000, 330_000),
    LLAMA_8B: (5.3, 5.1, 35_000, 40_000),
    LLAMA_Q4: (2.1, 1.8, 25_000, 35_000),
    LAGUNA: (2.5, 2.1, 45_000, 70_000),
    LAGUNA_Q4: (1.6, 1.2, 45_000, 70_000),
} | dict.fromkeys([GEMMA_4, QWEN_MOE, V4], (None,) * 4)

K = 1024
# With room left for the steps that are timed.
MILLION = K * K - 256
DEPTH, PROMPT, LONG_PROMPT = 128, 8 * K, 64 * K
BATCHES = [2, 4, 8, 16, 32]
BATCHED = {V41: 65, LLAMA_8B: 65, LLAMA_Q4: None}
SERVED, STREAMS = [V41, LLAMA_1B], [8, 32]
ODD_PROMPTS = [17, 300, 3000]

# For each row's key, the figure of each engine.
Results = dict[str, dict[str, float]]
TENON = "Tenon"


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    required: float | None = None
    goal: float | None = None
    more_is_better: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    rows: list[Row]


def key(*parts: object) -> str:
    return "/".join(map(str, parts))


def _each(kind: str, models: list[str], title: str, required: float) -> list[Row]:
    return [Row(key(kind, model), f"{TITLES[model]}: {title}", required) for model in models]


def _untuned(model: str, kind: str, size: int, title: str) -> Row:
    return Row(key("roofline", model, kind, size), f"{TITLES[model]}, {title}")


DECODE = Section(
    "Decode, ms a token",
    [
        Row(key("decode", V41, 4 * K), f"{TITLES[V41]}, depth 4K", 5.4, 4.8),
        Row(key("decode", V41, 128 * K), f"{TITLES[V41]}, depth 128K", 5.6, 4.9),
        Row(key("decode", V41, MILLION), f"{TITLES[V41]}, depth 1M", 6.0, 5.2),
        *(Row(key("decode", m, DEPTH), TITLES[m], aims[0], aims[1]) for m, aims in AIMS.items()),
    ],
)
PREFILL = Section(
    "Prefill, tokens/s",
    [
        Row(key("prefill", V41, LONG_PROMPT), f"{TITLES[V41]}, 64K", 26_000, 40_000, True),
        Row(key("prefill", V41, MILLION), f"{TITLES[V41]}, 1M"),
        *(
            Row(key("prefill", m, PROMPT), TITLES[m], aims[2], aims[3], True)
            for m, aims in AIMS.items()
        ),
    ],
)
SECTIONS = [
    DECODE,
    PREFILL,
    *(
        Section(
            f"{TITLES[LLAMA_8B]} by format: {title}",
            [Row(key(kind, model, size), name) for model, name in FORMATS.items()],
        )
        for kind, size, title in (
            ("decode", DEPTH, "decode, ms a token"),
            ("prefill", PROMPT, "prefill, tokens/s"),
        )
    ),
    Section(
        "V4.1's kernels, µs",
        [
            Row(key(INDEXER, 1, 128 * K), "Index scores and top-512, 1 row × 128K keys", 22, 12),
            Row(key(INDEXER, 1, K * K), "The same, 1 row × 1M keys", 48, 32),
            Row(key(INDEXER, 4 * K, 128 * K), "The same, 4,096 rows × 128K keys", 5200, 4000),
            Row(key(SPARSE, 1, 32 * K), "Sparse attention, 1 row", 8, 5),
            Row(key(SPARSE, 4 * K, 32 * K), "Sparse attention, 4,096 rows, 32K keys", 750, 600),
        ],
    ),
    Section(
        "Decode in batches, % of the bandwidth",
        [
            Row(key("batch", model, batch), f"{TITLES[model]}, batch {batch}", least, None, True)
            for model, least in BATCHED.items()
            for batch in BATCHES
        ],
    ),
    Section(
        "Serving",
        [
            *_each("serve/one", SERVED, "one stream with top-p, % slower than `bench`", 5),
            *(
                Row(key("serve", model, n), f"{TITLES[model]}: {n} streams, tokens/s")
                for model in SERVED
                for n in STREAMS
            ),
            *(
                Row(key("verify", model), f"{TITLES[model]}: a step that checks five drafts, ms")
                for model in SERVED
            ),
            *_each("restore", [V41], "restoring 128K tokens from a file, s", 0.2),
            *_each("follow", [V41], "first token after 100 more, s", 0.1),
        ],
    ),
    Section(
        "Everything else",
        [
            Row("compile/cold", "Compiling V4.1 on two cores, s", 120),
            Row("compile/warm", "The same with a full kernel cache, s", 10),
            Row("compile/memory", "Its peak memory, GB", 4),
            Row("binary", "`tenon`, stripped, MB", 10),
            *_each("start", [V41, LLAMA_1B], "first token, less weights and driver, s", 0.5),
            Row(key("load", LLAMA_1B), "Loading cached weights, GB/s", 5, None, True),
            *_each("memory", [V41, LLAMA_1B], "peak device memory, % off its plan", 5),
            Row("memory/million", "The same in V4.1's prefill of 1M tokens", 5),
            *_each("run", [V41, LLAMA_1B], "`tenon run` with top-p, % slower than `bench`", 3),
            *_each("api", [V41, LLAMA_1B], "the C API with top-p, % slower than `bench`", 3),
            *_each("tune/decode", [V41, LLAMA_1B], "decode, % slower than tuned", 10),
            *_each("tune/prefill", [V41, LLAMA_1B], "prefill, % slower than tuned", 10),
        ],
    ),
    Section(
        "Shapes that were not tuned, % of the roofline",
        [
            *(
                row
                for model in (QWEN_SMALL, QWEN_8B, V41_OTHER)
                for row in (
                    _untuned(model, "decode", 1, "decode"),
                    _untuned(model, "prefill", PROMPT, "8K prompt"),
                )
            ),
            *(
                row
                for model in (V41, LLAMA_1B)
                for row in (
                    *(_untuned(model, "prefill", n, f"{n:,} tokens") for n in ODD_PROMPTS),
                    _untuned(model, "decode", 3, "batch 3"),
                )
            ),
        ],
    ),
]
