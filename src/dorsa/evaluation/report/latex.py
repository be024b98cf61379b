"""Tables as LaTeX, for the booktabs package."""

from collections.abc import Iterable

from dorsa.evaluation.report.content import Cell, Table, cell_text, interval_text

_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {sign: "{" + sign + "}" for sign in "[]*"}  # after a line break they would be its arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "–": "--", "−": "$-$", "×": r"$\times$"}
)


def latex_table(table: Table) -> str:
    alignment = "".join("l" if isinstance(cell, str) else "r" for cell in table.rows[0])
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escaped(table.caption)}}}",
        rf"\label{{tab:{table.name}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _row(table.header),
        r"\midrule",
        *map(_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _row(cells: Iterable[Cell]) -> str:
    return " & ".join(map(_cell, cells)) + r" \\"


def _cell(cell: Cell) -> str:
    interval = _escaped(interval_text(cell))
    return _escaped(cell) + (rf" {{\scriptsize({interval})}}" if interval else "")


def _escaped(cell: Cell) -> str:
    return cell_text(cell).translate(_ESCAPES)
