"""The results as Markdown tables and as a plot."""

from html import escape

from rows import DECODE, PREFILL, SECTIONS, TENON, Results, Row, Section

BEGIN, END = "<!-- bench/table.py writes from here -->", "<!-- to here -->"

WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE = 760, 200, 330, 17


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"


def measured_rows(section: Section, results: Results) -> list[Row]:
    return [row for row in section.rows if TENON in results.get(row.key, {})]


def cells(row: Row, figures: dict[str, float]) -> dict[str, str]:
    own = figures[TENON]
    missed = row.required is not None and (
        own < row.required if row.more_is_better else own > row.required
    )
    peers = [f"{number(value)} {engine}" for engine, value in figures.items() if engine != TENON]
    return {
        TENON: number(own) + " (missed)" * missed,
        "Required": number(row.required),
        "Goal": number(row.goal),
        "Peers": "; ".join(peers),
    }


def table(section: Section, results: Results) -> str:
    body = [(row.title, cells(row, results[row.key])) for row in measured_rows(section, results)]
    columns = [name for name in body[0][1] if any(row[name] for _, row in body)]
    lines = [
        [section.title, *columns],
        ["---", *("---" if name == "Peers" else "--:" for name in columns)],
        *([title, *(row[name] for name in columns)] for title, row in body),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def tables(results: Results, device: str) -> str:
    parts = [table(section, results) for section in SECTIONS if measured_rows(section, results)]
    return "\n\n".join([f"Measured on one {device}.", *parts])


def replace_tables(page: str, text: str) -> str:
    return f"{page[: page.index(BEGIN)]}{BEGIN}\n\n{text}\n\n{page[page.index(END) :]}"


def plot(results: Results, device: str) -> str:
    """Tokens a second. Each group of bars has its own scale."""
    shapes, y = [], 0

    def text(x: float, words: str, style: str = "") -> None:
        shapes.append(f'<text x="{x:.0f}" y="{y}"{style}>{escape(words)}</text>')

    for section, title in ((DECODE, "Decode"), (PREFILL, "Prefill")):
        y += LINE + 8
        text(10, f"{title}, tokens/s on one {device}", ' font-weight="bold"')
        for row in measured_rows(section, results):
            figures = results[row.key].items()
            rates = {name: 1e3 / value if section is DECODE else value for name, value in figures}
            y += 8
            for place, name in enumerate(sorted(rates, key=rates.__getitem__, reverse=True)):
                y += LINE
                if place == 0:
                    text(10, row.title)
                length = BAR_WIDTH * rates[name] / max(rates.values())
                color = "#c2571a" if name == TENON else "#a9b0b8"
                shapes.append(
                    f'<rect x="{LABEL_WIDTH}" y="{y - 11}" width="{length:.0f}" height="14" '
                    f'fill="{color}"/>'
                )
                text(LABEL_WIDTH + length + 6, f"{number(rates[name])} {name}")
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}" '
        'font-family="sans-serif" font-size="12">'
    )
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([head, background, *shapes, "</svg>\n"])
